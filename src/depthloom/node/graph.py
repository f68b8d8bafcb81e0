"""Connects the node to ROS 2. It uses only rclpy features that exist in Humble and later."""

import gc
import re
import signal
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from depthloom.errors import InputError
from depthloom.node.framing import SENSORS, Input, find_inputs
from depthloom.node.health import OK, WARN
from depthloom.node.settings import Settings
from depthloom.ros.composing import COSTMAP_TOPICS, DIAGNOSTICS, TOPICS, Composer
from depthloom.ros.messages import POINTS

if TYPE_CHECKING:
    from depthloom.node.service import Service

NAME = "depthloom"
_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")
_INFO_WAIT = 1.5  # seconds to wait for a CameraInfo, which gives the image size for the warm-up
_USUAL_SIZE = 480, 640  # the size for the warm-up if no CameraInfo arrives
_TF_QUEUE = 100  # the same queue depth as tf2's TransformListener


def _ros(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"the node needs ROS 2 ({reason}): source its setup.bash, and run depthloom on the same Python, in an "
            "environment made with `python3 -m venv --system-site-packages`."
        ) from error


def _message_type(kind: str) -> Any:
    package, _, name = kind.rpartition("/")
    return getattr(_ros(package.replace("/", ".")), name)


@contextmanager
def _refusing_bad_arguments() -> Iterator[None]:
    """Turn rclpy's errors about arguments into InputError. They have no public type, so catch RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        reason = " ".join(re.sub(r", at \S+:\d+", "", str(error)).split())
        raise InputError(f"ROS refuses an argument ({reason}); check what follows --ros-args.") from error


@contextmanager
def join_graph(arguments: Sequence[str]) -> Iterator["Graph"]:
    """Start rclpy with the ROS `arguments` and create the node. Ctrl-C and SIGTERM end the `with` block quietly."""
    rclpy = _ros("rclpy")
    with _refusing_bad_arguments():
        if stray := _ros("rclpy.utilities").remove_ros_args([NAME, *arguments])[1:]:
            raise InputError(f"{stray[0]} is no option of the node; see --help. ROS's own follow --ros-args.")
        rclpy.init(args=[NAME, *arguments], signal_handler_options=_ros("rclpy.signals").SignalHandlerOptions.NO)
        node = rclpy.create_node(NAME, automatically_declare_parameters_from_overrides=True)

    graph = Graph(node)
    handlers = {number: signal.signal(number, graph.stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with suppress(KeyboardInterrupt):
            yield graph
    finally:
        for number, handler in handlers.items():  # `ros2 launch` repeats Ctrl-C, so ignore it while stopping
            signal.signal(number, signal.SIG_IGN if graph.is_stopping else handler)
        node.destroy_node()
        rclpy.shutdown()


class Graph:
    def __init__(self, node: Any) -> None:
        self._node, self._log, self._qos = node, node.get_logger(), _ros("rclpy.qos")
        self._publishers: dict[str, Any] = {}
        self._service: Service | None = None  # None until the warm-up has finished
        self._last_status, self.is_stopping, self._is_over = "", False, False
        policies = [getattr(self._qos.QoSPolicyKind, name) for name in ("RELIABILITY", "DURABILITY", "DEPTH")]
        overridable = _ros("rclpy.qos_overriding_options").QoSOverridingOptions(policies)
        self._overridable = {"qos_overriding_options": overridable}

    def stop(self, *_: object) -> None:
        """Handle SIGINT and SIGTERM: interrupt the warm-up, which may be long, but let a running frame finish."""
        was_stopping, self.is_stopping = self.is_stopping, True
        if self._service is None and not was_stopping:
            raise KeyboardInterrupt

    def given_parameters(self) -> dict[str, Any]:
        """The parameters from `-p` and parameter files, without those that ROS itself defines."""
        given = self._node.get_parameters_by_prefix("")
        return {name: parameter.value for name, parameter in given.items() if not name.startswith(_ROS_OWN)}

    def declare(self, name: str, value: Any, description: str) -> None:
        """Declare a read-only parameter, so that ROS refuses a change at run time, which the node would ignore."""
        if self._node.has_parameter(name):
            self._node.undeclare_parameter(name)
        descriptor = _message_type("rcl_interfaces/msg/ParameterDescriptor")(description=description, read_only=True)
        self._node.declare_parameter(name, value, descriptor, ignore_override=True)

    def warn(self, message: Warning | str, *_: object, **__: object) -> None:
        self._log.warning(str(message))

    def serve(self, settings: Settings) -> None:
        """Run the node until interrupted. The model runs on this thread, and messages are received on another."""
        settings.check()
        inputs = find_inputs(self._remapped, self._node.get_namespace())
        if settings.job != "complete" and "depth" not in inputs:
            raise InputError(f"{settings.job} takes a depth image; remap depth, and not points.")
        for name, kind in (TOPICS | dict.fromkeys(COSTMAP_TOPICS, POINTS)).items():
            if name != "depth/points" or settings.cloud:
                self._advertise(name, f"~/{name}", kind)
        self._advertise("diagnostics", "/diagnostics", DIAGNOSTICS)
        warnings.showwarning = self.warn
        clocks, executor = _ros("rclpy.clock"), _ros("rclpy.executors").SingleThreadedExecutor()
        steady = clocks.Clock(clock_type=clocks.ClockType.STEADY_TIME)  # simulated time may stand still
        timer = self._node.create_timer(1, partial(self._report, Composer()), clock=steady)
        executor.add_node(self._node)
        with ThreadPoolExecutor(1) as pool:
            receiver = pool.submit(self._spin, executor)
            try:
                service = self._warm_service(settings, inputs)
                self._subscribe(service, {name: each for name, each in inputs.items() if name in SENSORS})
                self._log.info("listening to " + ", ".join(each.topic for each in inputs.values()))
                timer.reset()  # delay the next report by a second, so that it does not find the sensor silent
                self._service = service
                while not (self.is_stopping or receiver.done()):
                    for name, content in service.step(0.2):
                        self._publishers[name].publish(content)
            finally:
                self._is_over = True
        receiver.result()  # re-raises any error from the receiving thread

    def _warm_service(self, settings: Settings, inputs: Mapping[str, Input]) -> "Service":
        """Create the service, subscribe it to TF and CameraInfo, and warm up the model."""
        from depthloom.node.service import Service, warm_up

        service = Service(settings, inputs, lambda name: self._publishers[name].get_subscription_count() > 0, self._now)
        self._subscribe(service, {name: each for name, each in inputs.items() if name not in SENSORS})
        end = time.monotonic() + _INFO_WAIT
        while (size := service.framer.expected_size) is None and time.monotonic() < end:
            time.sleep(0.05)
        warm_up(settings, size or _USUAL_SIZE, settings.job == "complete" and "points" in inputs)
        # Scanning Numba's objects for garbage takes as long as a frame. Freeze them, so that collections are quick.
        gc.collect()
        gc.freeze()
        gc.set_threshold(1000)
        return service

    def _now(self) -> int:
        return int(self._node.get_clock().now().nanoseconds)

    def _remapped(self, name: str) -> str | None:
        topic = self._node.resolve_topic_name(name)
        return None if topic == self._node.resolve_topic_name(name, only_expand=True) else str(topic)

    @_refusing_bad_arguments()
    def _advertise(self, name: str, topic: str, kind: str) -> None:
        """Create a publisher with reliable QoS, which matches both reliable and best-effort subscribers."""
        self._publishers[name] = self._node.create_publisher(_message_type(kind), topic, 1, **self._overridable)

    @_refusing_bad_arguments()
    def _subscribe(self, service: "Service", inputs: Mapping[str, Input]) -> None:
        latched = self._qos.DurabilityPolicy.TRANSIENT_LOCAL
        profiles = {"tf": _TF_QUEUE, "tf_static": self._qos.QoSProfile(depth=_TF_QUEUE, durability=latched)}
        for name, (topic, kind, _) in inputs.items():
            profile = profiles.get(name) or copy(self._qos.qos_profile_sensor_data)  # QoS overrides modify the profile
            callback = partial(service.receive, name)
            # raw=True delivers bytes, so dropped messages are never decoded, and the bag reader's decoders are reused.
            self._node.create_subscription(_message_type(kind), topic, callback, profile, raw=True, **self._overridable)

    def _report(self, composer: Composer) -> None:
        level, text, values = self._service.status() if self._service else (WARN, "warming up", {})
        name = f"{self._node.get_fully_qualified_name().lstrip('/')}: depth"
        self._publishers["diagnostics"].publish(composer.diagnostics(self._now(), name, level, text, values))
        if (without_numbers := re.sub(r"\d+", "", text)) != self._last_status:
            self._last_status = without_numbers
            # rclpy raises if one line of code logs at two severities, so each needs its own call.
            if level == OK or self._service is None:
                self._log.info(text)
            else:
                self.warn(text)

    def _spin(self, executor: Any) -> None:
        while not self._is_over:
            executor.spin_once()  # returns within a second, because the diagnostics timer fires
