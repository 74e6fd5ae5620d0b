"""The kills of test_storage_crashes.py at many more points."""

import test_storage_crashes


class ManyKills(test_storage_crashes.Kills):
    rounds = 15


class EveryClientKill(test_storage_crashes.ClientKills):
    # Every call with which a client changes the state directory or asks the supervisor.
    steps = ("mkdirat", "mknodat", "symlink", "symlinkat", "rename", "unlink", "rmdir", "sendmsg")
