// From a LiDAR's points and a picture to valid depth, with a model from `depthloom export`.
//
//     valid_depth MODEL.onnx SCAN.bin PICTURE.ppm PROJECTION.txt DEPTH.pfm
//
// SCAN.bin has float32 x, y, z and intensity for each point. PROJECTION.txt has the 12 numbers of the 3×4 matrix
// K · camera_from_lidar, row by row. The picture has no distortion. DEPTH.pfm is in metres, and 0 where not valid.

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>
#include <openvino/openvino.hpp>

static void require(bool holds, const std::string& message) {
    if (!holds) throw std::runtime_error(message);
}

// An 8-bit PPM with no comments, as 1×3×H×W from 0 to 1.
static ov::Tensor read_picture(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    std::string magic;
    size_t width = 0, height = 0, white = 0;
    file >> magic >> width >> height >> white;
    require(file && file.get() && magic == "P6" && white == 255, path + " is not an 8-bit binary PPM");
    ov::Tensor image(ov::element::f32, {1, 3, height, width});
    float* planes = image.data<float>();
    for (size_t pixel = 0; pixel < width * height; ++pixel)
        for (size_t channel = 0; channel < 3; ++channel) planes[channel * width * height + pixel] = file.get() / 255.0f;
    require(bool(file), path + " is cut short");
    return image;
}

// The nearest point's depth in each pixel, as 1×1×H×W with 0 where there is none.
static ov::Tensor project(const std::string& scan_path, const std::string& matrix_path, size_t height, size_t width) {
    std::ifstream scan(scan_path, std::ios::binary), text(matrix_path);
    double matrix[3][4];
    for (auto& row : matrix)
        for (double& value : row) text >> value;
    require(text && scan, "cannot read " + scan_path + ", or 12 numbers from " + matrix_path);
    ov::Tensor sparse(ov::element::f32, {1, 1, height, width});
    float *depth = sparse.data<float>(), point[4];
    std::fill_n(depth, height * width, 0.0f);
    while (scan.read(reinterpret_cast<char*>(point), sizeof point)) {
        auto times = [&](const double* row) { return row[0] * point[0] + row[1] * point[1] + row[2] * point[2] + row[3]; };
        const double z = times(matrix[2]), x = std::round(times(matrix[0]) / z), y = std::round(times(matrix[1]) / z);
        if (!(z > 0 && x >= 0 && x < width && y >= 0 && y < height)) continue;
        float& nearest = depth[size_t(y) * width + size_t(x)];
        if (nearest == 0 || z < nearest) nearest = float(z);
    }
    return sparse;
}

int main(int count, char** arguments) try {
    require(count == 6, "give MODEL.onnx SCAN.bin PICTURE.ppm PROJECTION.txt DEPTH.pfm");
    // Without the hint, some processors would round depth to 16 bits. On a robot, compile once and keep the request.
    ov::Core core;
    auto request = core.compile_model(arguments[1], "CPU", ov::hint::inference_precision(ov::element::f32))
                       .create_infer_request();

    const ov::Tensor image = read_picture(arguments[3]);
    const size_t height = image.get_shape()[2], width = image.get_shape()[3];
    request.set_tensor("image", image);
    request.set_tensor("depth", project(arguments[2], arguments[4], height, width));
    request.infer();

    const float* dense = request.get_tensor("dense").data<float>();
    const bool* valid = request.get_tensor("valid").data<bool>();
    std::ofstream out(arguments[5], std::ios::binary);
    out << "Pf\n" << width << ' ' << height << "\n-1\n";
    for (size_t row = height; row--;)  // a PFM starts at the bottom
        for (size_t pixel = row * width; pixel < (row + 1) * width; ++pixel) {
            const float metres = valid[pixel] ? dense[pixel] : 0;
            out.write(reinterpret_cast<const char*>(&metres), sizeof metres);
        }
    require(bool(out.flush()), std::string("cannot write ") + arguments[5]);
    std::cout << std::count(valid, valid + height * width, true) << " valid pixels\n";
} catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 2;
}
