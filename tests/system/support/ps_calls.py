"""Calls to graph_ps, written by hand, as worker 1 of a job with two."""

import struct

import numpy as np

from wire import field

GRADIENT, ASSIGN, ADD = range(3)
DENSE, HISTORY = 0, 2
WIDTH = {DENSE: 1024, HISTORY: 4}
KEY = 2**63 + 5  # no model uses it
NOT_YET, OVERLAPS = field(1, 1), field(9, 1)


def rows(table, keys, values=(), kind=GRADIENT, stamp=0):
    floats = np.repeat(np.array(values, "<f4"), WIDTH.get(table, 1)).tobytes()
    return field(8, field(1, table) + field(2, keys) + field(3, floats) + field(5, kind) + field(6, stamp))


class Worker:
    def __init__(self, channel, run, server=0, group=0):
        self.channel, self.run, self.incarnation, self.sequence = channel, run, 5, 0
        self.place = {5: run["members"][2 + server], 15: group}

    def call(self, method, *body, repeat=False, **instead):
        self.sequence += not repeat
        head = {2: self.run["run"], 3: 1, 4: self.incarnation, 6: self.sequence} | self.place
        head |= {int(number[1:]): value for number, value in instead.items()}
        request = b"".join([field(number, value) for number, value in head.items()] + list(body))
        return self.channel.unary_unary(f"/pontis.ps.Variables/{method}")(request, timeout=60)

    def pull(self, table, key=KEY):
        """The first value and the stamp of a row, which end the reply."""
        reply = self.call("Pull", rows(table, [key]))
        return struct.unpack_from("<f", reply, len(reply) - 10 - 4 * WIDTH[table])[0], struct.unpack(
            "<Q", reply[-8:]
        )[0]
