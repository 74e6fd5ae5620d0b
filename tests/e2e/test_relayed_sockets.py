"""A connection that egress relays behaves as one that it hands over."""

from lab import WEB, LabTest
from outside_streams import StreamBehaviour


class RelayedSockets(StreamBehaviour, LabTest):
    address, name = WEB, "allowed.test"
