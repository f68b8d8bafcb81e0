"""One camera, as each tool writes it: fx 900, fy 905, cx 640, cy 360, in 1280×720, with or without LENS."""

import json

LENS = (-0.35, 0.12, 0.001, -0.002, 0.0)
K = [900.0, 0.0, 640.0, 0.0, 905.0, 360.0, 0.0, 0.0, 1.0]
ROWS = [K[:3], K[3:6], K[6:]]
P = [800.0, 0.0, 630.0, 0.0, 0.0, 800.0, 350.0, 0.0, 0.0, 0.0, 1.0, 0.0]
UNTURNED = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]
POSE = [0.0, 0.0, 1.0, 0.3, -1.0, 0.0, 0.0, 0.02, 0.0, -1.0, 0.0, -0.06, 0.0, 0.0, 0.0, 1.0]
D = list(LENS)
FOUR = {"fx": 900.0, "fy": 905.0, "cx": 640.0, "cy": 360.0}
NAMED_LENS = dict(zip(("k1", "k2", "p1", "p2"), LENS, strict=False))
NERF = {"fl_x": 900, "fl_y": 905, "cx": 640.5, "cy": 360.5, "w": 1280, "h": 720, **NAMED_LENS}


def spaced(numbers):
    return " ".join(map(str, numbers))


def lines(mapping, form="{}: {}\n"):
    return "".join(form.format(*pair) for pair in mapping.items())


def matrix(key, rows, numbers):
    return f"{key}: !!opencv-matrix\n   rows: {rows}\n   cols: {len(numbers) // rows}\n   dt: d\n   data:{numbers}\n"


def block(key, numbers):
    return f"{key}:\n" + "".join(f"- {number}\n" for number in numbers)


ECHO = (
    'header: \n  seq: 7\n  stamp: \n    secs: 15\n    nsecs:  25\n  frame_id: "optical"\nheight: 720\nwidth: 1280\n'
    f'distortion_model: "plumb_bob"\nD: {D}\nK: {K}\nR: {UNTURNED}\nP: {P}\nbinning_x: 0\nbinning_y: 0\n'
    "roi: \n  x_offset: 0\n  y_offset: 0\n  height: 0\n  width: 0\n  do_rectify: False\n---\n"
)

WITH_LENS_AND_SIZE = {
    "rig.yaml": f"width: 1280\nheight: 720\nintrinsics: {{fx: 900, fy: 905, cx: 640, cy: 360}}\ndistortion: {D}\n",
    "notes.yaml": f"name: front\ndate: 2024-05-01\nrms: 0.21\nmodel: D435\nK: {ROWS}\ndist: {[D]}\nsize: 1280x720\n",
    "opencv.yml": '%YAML:1.0\n---\ncalibration_time: "Mon 10:00:01"\nnr_of_frames: 25\nimage_width: 1280\n'
    "image_height: 720\nboard_width: 9\nboard_height: 6\nsquare_size: 50.\nfix_aspect_ratio: 1.\nflags: 6158\n"
    "fisheye_model: 0\navg_reprojection_error: 0.3\n"
    + matrix("camera_matrix", 3, K)
    + matrix("distortion_coefficients", 5, D)
    + matrix("per_view_reprojection_errors", 2, [0.2, 0.4])
    + matrix("extrinsic_parameters", 2, POSE[:12])
    + matrix("image_points", 2, [5.5, 6.5, 7.5, 8.5]),
    "opencv.xml": '<?xml version="1.0"?>\n<opencv_storage>\n<cameraResolution>\n  1280 720</cameraResolution>\n'
    f'<cameraMatrix type_id="opencv-matrix">\n<rows>3</rows><cols>3</cols><dt>d</dt>\n<data>\n{spaced(K)}</data>'
    f"</cameraMatrix>\n<dist_coeffs>{spaced(D)}</dist_coeffs>\n<dist_coeffs_std_dev>0.1 0.2 0.1 0.1 0.</"
    "dist_coeffs_std_dev>\n</opencv_storage>\n",
    "rostopic.txt": ECHO + ECHO.replace("seq: 7", "seq: 8"),
    "ros2_topic.yaml": "header:\n  frame_id: optical\nheight: 720\nwidth: 1280\ndistortion_model: rational_polynomial\n"
    + "".join(map(block, "dkrp", (D, K, UNTURNED, P)))
    + "---\n",
    "ost.txt": "# oST version 5.0 parameters\n\n[image]\n\nwidth\n1280\n\nheight\n720\n\n[narrow_stereo/left]\n\n"
    f"camera matrix\n{spaced(K[:3])}\n{spaced(K[3:6])}\n{spaced(K[6:])}\n\ndistortion\n{spaced(D)}\n\n"
    f"rectification\n{spaced(UNTURNED)}\n\nprojection\n{spaced(P)}\n",
    "camchain.yaml": f"cam0:\n  T_cam_imu: {POSE}\n  cam_overlaps: [1, 2]\n  camera_model: pinhole\n"
    f"  distortion_coeffs: {D[:4]}\n  distortion_model: radtan\n  intrinsics: [900, 905, 640, 360]\n"
    "  resolution: [1280, 720]\n  rostopic: /cam0/image_raw\n  timeshift_cam_imu: 0.002\n",
    "sensor.yaml": f"sensor_type: camera\nT_BS:\n  cols: 4\n  rows: 4\n  data: {POSE}\nrate_hz: 20\n"
    "resolution: [1280, 720]\ncamera_model: pinhole\nintrinsics: [900, 905, 640, 360] #fu, fv, cu, cv\n"
    f"distortion_model: radial-tangential\ndistortion_coefficients: {D[:4]}\n",
    "orb_slam2.yaml": "%YAML:1.0\n"
    + lines(FOUR | NAMED_LENS | {"width": 1280, "height": 720, "bf": 40.0, "RGB": 1}, "Camera.{}: {}\n")
    + "DepthMapFactor: 5000.0\nViewer.PointSize:2\nViewer.ViewpointZ: -1.8\n",
    "orb_slam3.yaml": '%YAML:1.0\nFile.version: "1.0"\nCamera.type: "PinHole"\nCamera.width: 1280\nCamera.height: 720\n'
    + lines(FOUR | NAMED_LENS, "Camera1.{}: {}\n")
    + matrix("IMU.T_b_c1", 4, POSE),
    "autoware.yaml": "%YAML:1.0\n---\n"
    + "".join(map(matrix, ("CameraExtrinsicMat", "CameraMat", "DistCoeff"), (4, 3, 1), (POSE, K, D)))
    + "ImageSize: [ 1280, 720 ]\nReprojectionError: 0\nDistModel: plumb_bob\n",
    "camodocal.yaml": "%YAML:1.0\n---\nmodel_type: PINHOLE\nimage_width: 1280\nimage_height: 720\n"
    f"distortion_parameters:\n{lines(NAMED_LENS, '   {}: {}' + chr(10))}projection_parameters: {FOUR}\n",
    "realsense.json": json.dumps(
        {"width": 1280, "height": 720, "ppx": 640, "ppy": 360, "fx": 900, "fy": 905}
        | {"model": "distortion.brown_conrady", "coeffs": D, "depth_scale": 0.001}
    ),
    "transforms.json": json.dumps(
        NERF | {"camera_model": "OPENCV", "camera_angle_x": 1.2, "frames": [{"transform_matrix": POSE}]}, indent=1
    ),
    "per_frame.json": json.dumps({"camera_model": "OPENCV", "frames": [NERF | {"transform_matrix": POSE}] * 2}),
    "cam2img.json": json.dumps({"cam2img": ROWS, "distortion": D, "img_shape": [720, 1280, 3]}),
    "cameras.txt": f"# Number of cameras: 1\n1 OPENCV 1280 720 900 905 640.5 360.5 {spaced(D[:4])}\n",
    "table.csv": "width,height,cx,cy,fx,fy,k1,k2,p1,p2\n1280,720,640,360,900,905,-0.35,0.12,0.001,-0.002\n",
    "assigned.txt": lines(FOUR | NAMED_LENS | {"width": 1280, "height": 720}, "{} = {}\n"),
}

PINHOLES = {
    "flat.json": json.dumps(FOUR),
    "open3d.json": json.dumps({"intrinsic_matrix": [900, 0, 0, 0, 905, 0, 640, 360, 1]}),
    "row_major.json": json.dumps({"intrinsic_matrix": ROWS}),
    "scene_camera.json": json.dumps({n: {"cam_K": K, "depth_scale": 0.1, "cam_t_w2c": [n, 2, 3]} for n in range(3)}),
    "calibrated_sensor.json": json.dumps(
        [
            {"token": token, "sensor_token": "s", "translation": [1, 0, 2], "rotation": [1, 0, 0, 0]}
            | {"camera_intrinsic": rows}
            for token, rows in (("lidar", []), ("front", ROWS))
        ]
    ),
    "K.txt": "900.0 0.0 640.0\n0.0 905.0 360.0\n0.0 0.0 1.0\n",
    "intrinsic_color.txt": "900.0 0.0 640.0 0.0\n0.0 905.0 360.0 0.0\n0.0 0.0 1.0 0.0\n0.0 0.0 0.0 1.0\n",
    "K.csv": "900.0,0.0,640.0\n0.0,905.0,360.0\n0.0,0.0,1.0\n",
    "P.txt": "900 0 640 0\n0 905 360 0\n0 0 1 0\n",
    "line.txt": "900.0 905.0 640.0 360.0\n",
    "savetxt.txt": "# cx cy fx fy\n640 360 900 905\n",
    "middlebury.txt": "cam0=[900 0 640; 0 905 360; 0 0 1]\ndoffs=0\nbaseline=193.001\nwidth=1280\nheight=720\n",
    "kitti.txt": f"P2: 900 0 640 0 0 905 360 0 0 0 1 0\nR0_rect: {spaced(UNTURNED)}\n"
    f"Tr_velo_to_cam: {spaced(POSE[:12])}\nTr_imu_to_velo: {spaced(POSE[:12])}\n",
}

SAMPLES = WITH_LENS_AND_SIZE | PINHOLES
