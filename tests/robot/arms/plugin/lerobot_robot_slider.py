"""A third party's LeRobot plugin: one joint, no serial servos, and a disconnect that always lets go."""

from dataclasses import dataclass

from lerobot.robots import Robot, RobotConfig

events = []


@RobotConfig.register_subclass("slider")
@dataclass
class SliderConfig(RobotConfig):
    start: float = 0.0
    calibrated: bool = True


class Slider(Robot):
    config_class, name = SliderConfig, "slider"
    action_features = observation_features = {"slide.pos": float}
    is_connected = is_calibrated = False

    def __init__(self, config):
        super().__init__(config)
        self.is_calibrated, self._at = config.calibrated, {"slide.pos": config.start}

    def connect(self, calibrate=True):
        assert not calibrate
        events.append("connect")
        self.is_connected = True

    def calibrate(self):
        events.append("calibrate")

    def configure(self):
        events.append("configure")

    def get_observation(self):
        return self._at

    def send_action(self, action):
        if action["slide.pos"] < 0:
            raise ZeroDivisionError("The slider jammed.")
        events.append(action["slide.pos"])
        self._at = action
        return action

    def disconnect(self):
        events.append("let go")
        self.is_connected = False
