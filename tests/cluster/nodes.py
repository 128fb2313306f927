"""A real Ray cluster on loopback, whose nodes each have a home of their own."""

import os
import secrets
from contextlib import suppress

import psutil
import pytest

# Ray reads some of these on import, which any test may bring about.
os.environ |= {
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    # These three keep it to loopback.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # Or a head would report that its statistics are off.
    # Ray would take half a minute to give up on a node, and would kill workers on a machine short of memory.
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
    "RAY_memory_monitor_refresh_ms": "0",
}


class Node:
    """The first of a cluster is its head."""

    def __init__(self, cluster, home):
        self.home = home
        home.mkdir()
        # Without this file a head asks the clouds' metadata addresses where it is, even with statistics off.
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HOME", str(home))
            patch.setenv("XDG_CACHE_HOME", str(home / "cache"))
            self._node = cluster.add_node(
                num_cpus=1, node_ip_address="127.0.0.1", include_dashboard=False, no_monitor=True
            )

    def kill(self):
        """Everything on it at once, as a power cut would."""
        for started in self._node.all_processes.values():
            with suppress(psutil.NoSuchProcess):
                parent = psutil.Process(started[0].process.pid)
                for process in (parent, *parent.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
