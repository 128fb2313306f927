from contextlib import closing
from queue import Queue

from proctor.core.arm import Frame
from proctor.core.errors import FaultError
from proctor.robot.cameras.capture import Capture, CapturingCamera
from tests.waiting import until


class FedByHand(Queue):
    connect = disconnect = describe = staticmethod(dict)

    def read(self):
        if (number := self.get()) is None:
            raise FaultError("Unplugged.")
        return Capture(Frame(None, number), dropped=0)


def test_a_reader_that_was_held_up_still_gets_every_frame():
    source = FedByHand()
    source.put(0)
    with closing(CapturingCamera("top", source)) as camera:
        frames = [camera.latest()]
        for number in (1, 2, 3, None):
            source.put(number)
        until(lambda: camera.latest().captured_ns == 3)
        while frame := camera.next_after(frames[-1], 0):
            frames.append(frame)
    assert [frame.captured_ns for frame in frames] == [0, 1, 2, 3]
