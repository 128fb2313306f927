"""A plain rclpy node, written without Proctor's code, that listens to the nodes and talks to them."""

import threading

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger

from tests.waiting import until


def radians(pose):
    """From degrees, and a gripper that opens from -10 to 100 degrees."""
    return np.radians([*pose[:5], pose[5] * 1.1 - 10]).tolist()


class Probe:
    def __init__(self):
        self._context = rclpy.Context()
        self._context.init(args=[])
        self.node = rclpy.create_node("probe", context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._commands = self._stop = None
        self._done, self._thread = False, threading.Thread(target=self._spin, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._done = True
        self._thread.join()
        nodes = self._executor.get_nodes()
        self._executor.shutdown()
        for node in nodes:
            node.destroy_node()
        self._context.shutdown()

    def _spin(self):
        while not self._done:
            self._executor.spin_once(0.1)

    def add_node(self, name, namespace="/"):
        node = rclpy.create_node(name, namespace=namespace, context=self._context)
        self._executor.add_node(node)
        return node

    def listen(self, kind, topic, qos=100):
        heard = []
        self.node.create_subscription(kind, topic, lambda message: heard.append(message), qos)
        return heard

    def command(self, positions):
        topic = "/follower/forward_controller/commands"
        self._commands = self._commands or self.node.create_publisher(Float64MultiArray, topic, 10)
        until(self._commands.get_subscription_count)
        self._commands.publish(Float64MultiArray(data=positions))

    def stop(self):
        self._stop = self._stop or self.node.create_client(Trigger, "/follower/stop")
        until(self._stop.service_is_ready)
        reply = self._stop.call_async(Trigger.Request())
        until(reply.done)
        return reply.result()
