"""The node in a ROS 2 graph. It uses only what rclpy has had since Humble.

Messages cross as bytes. That spares decoding those that are dropped, and the bag reader's code does the rest.
"""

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
from depthloom.ros.composing import DIAGNOSTICS, TOPICS, Composer

if TYPE_CHECKING:
    from depthloom.node.service import Service

NAME = "depthloom"
_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")
_INFO_WAIT = 1.5  # seconds for a CameraInfo to tell which size to warm up for
_USUAL_SIZE = 480, 640  # to warm up for, if none comes
_TF_QUEUE = 100  # as tf2's listener has


def _ros(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"the node needs ROS 2 ({reason}): source its setup.bash, and install depthloom with its 'sensors' extra "
            "for the same Python."
        ) from error


def _message_type(kind: str) -> Any:
    package, _, name = kind.rpartition("/")
    return getattr(_ros(package.replace("/", ".")), name)


@contextmanager
def _refusing_bad_arguments() -> Iterator[None]:
    """rclpy has no public types for these errors."""
    try:
        yield
    except RuntimeError as error:
        reason = " ".join(re.sub(r", at \S+:\d+", "", str(error)).split())
        raise InputError(f"ROS refuses an argument ({reason}); check what follows --ros-args.") from error


@contextmanager
def join_graph(arguments: Sequence[str]) -> Iterator["Graph"]:
    """`arguments` are ROS's own. Ctrl-C and SIGTERM end the block quietly."""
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
        for number, handler in handlers.items():  # a launcher repeats the terminal's signal
            signal.signal(number, signal.SIG_IGN if graph.is_stopping else handler)
        node.destroy_node()
        rclpy.shutdown()


class Graph:
    def __init__(self, node: Any) -> None:
        self._node, self._log, self._qos = node, node.get_logger(), _ros("rclpy.qos")
        self._publishers: dict[str, Any] = {}
        self._service: Service | None = None  # until it is warm
        self._last_status, self.is_stopping, self._is_over = "", False, False
        policies = [getattr(self._qos.QoSPolicyKind, name) for name in ("RELIABILITY", "DURABILITY", "DEPTH")]
        overridable = _ros("rclpy.qos_overriding_options").QoSOverridingOptions(policies)
        self._overridable = {"qos_overriding_options": overridable}

    def stop(self, *_: object) -> None:
        """A signal's handler. It breaks off the warm-up, which may be long, and lets a frame finish."""
        was_stopping, self.is_stopping = self.is_stopping, True
        if self._service is None and not was_stopping:
            raise KeyboardInterrupt

    def given_parameters(self) -> dict[str, Any]:
        """Those from `-p` and parameter files."""
        given = self._node.get_parameters_by_prefix("")
        return {name: parameter.value for name, parameter in given.items() if not name.startswith(_ROS_OWN)}

    def declare(self, name: str, value: Any, description: str) -> None:
        """Read-only, so that a change while running is refused and not ignored."""
        if self._node.has_parameter(name):
            self._node.undeclare_parameter(name)
        descriptor = _message_type("rcl_interfaces/msg/ParameterDescriptor")(description=description, read_only=True)
        self._node.declare_parameter(name, value, descriptor, ignore_override=True)

    def warn(self, message: Warning | str, *_: object, **__: object) -> None:
        self._log.warning(str(message))

    def serve(self, settings: Settings) -> None:
        """Until interrupted. The model runs on this thread, and messages are received on another."""
        settings.check()
        inputs = find_inputs(self._remapped, self._node.get_namespace())
        if settings.job != "complete" and "depth" not in inputs:
            raise InputError(f"{settings.job} takes a depth image; remap depth, and not points.")
        for name, kind in TOPICS.items():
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
                timer.reset()  # a sensor has a second to be heard
                self._service = service
                while not (self.is_stopping or receiver.done()):
                    for name, content in service.step(0.2):
                        self._publishers[name].publish(content)
            finally:
                self._is_over = True
        receiver.result()  # which raises the other thread's error

    def _warm_service(self, settings: Settings, inputs: Mapping[str, Input]) -> "Service":
        """A service that has been warmed up. It already receives TF and CameraInfo."""
        from depthloom.node.service import Service, warm_up

        service = Service(settings, inputs, lambda name: self._publishers[name].get_subscription_count() > 0, self._now)
        self._subscribe(service, {name: each for name, each in inputs.items() if name not in SENSORS})
        end = time.monotonic() + _INFO_WAIT
        while (size := service.framer.expected_size) is None and time.monotonic() < end:
            time.sleep(0.05)
        warm_up(settings, size or _USUAL_SIZE, settings.job == "complete" and "points" in inputs)
        # Collecting garbage among PyTorch's objects takes as long as a frame. With those frozen, it can run often.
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
        """Reliable, since that serves subscribers of either kind."""
        self._publishers[name] = self._node.create_publisher(_message_type(kind), topic, 1, **self._overridable)

    @_refusing_bad_arguments()
    def _subscribe(self, service: "Service", inputs: Mapping[str, Input]) -> None:
        latched = self._qos.DurabilityPolicy.TRANSIENT_LOCAL
        profiles = {"tf": _TF_QUEUE, "tf_static": self._qos.QoSProfile(depth=_TF_QUEUE, durability=latched)}
        for name, (topic, kind, _) in inputs.items():
            profile = profiles.get(name) or copy(self._qos.qos_profile_sensor_data)  # an override changes it in place
            callback = partial(service.receive, name)
            self._node.create_subscription(_message_type(kind), topic, callback, profile, raw=True, **self._overridable)

    def _report(self, composer: Composer) -> None:
        level, text, values = self._service.status() if self._service else (WARN, "warming up", {})
        name = f"{self._node.get_fully_qualified_name().lstrip('/')}: depth"
        self._publishers["diagnostics"].publish(composer.diagnostics(self._now(), name, level, text, values))
        if (without_numbers := re.sub(r"\d+", "", text)) != self._last_status:
            self._last_status = without_numbers
            # rclpy allows each line of code one severity.
            if level == OK or self._service is None:
                self._log.info(text)
            else:
                self.warn(text)

    def _spin(self, executor: Any) -> None:
        while not self._is_over:
            executor.spin_once()  # which the diagnostics' timer ends within a second
