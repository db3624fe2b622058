"""A pystorm spout that emits numbers, and says on the stream "notes" what it hears."""

import os

import pystorm


class Numbers(pystorm.ReliableSpout):
    def initialize(self, conf, context):
        self.numbers = iter(range(conf["count"]))
        self.sizes = conf.get("sizes")
        self.crash_at = conf.get("crash.at")
        self.max_pending = conf.get("topology.max.spout.pending", float("inf"))

    def next_tuple(self):
        n = next(self.numbers, None)
        if n is None:
            return
        marker = os.path.join(os.environ["SCRATCH"], "crashed")
        if n == self.crash_at and not os.path.exists(marker):
            os.mkdir(marker)
            os._exit(3)
        self.emit(["x" * self.sizes[n] if self.sizes else n], tup_id=n if n % 2 == 0 else str(n))
        if len(self.unacked_tuples) > self.max_pending:
            self.note("pending", len(self.unacked_tuples))

    def note(self, *values):
        pystorm.Spout.emit(self, list(values), stream="notes")

    def ack(self, tup_id):
        self.note("ack", tup_id)
        super().ack(tup_id)

    def fail(self, tup_id):
        self.note("fail", tup_id)
        super().fail(tup_id)

    def activate(self):
        self.record("activate")

    def deactivate(self):
        self.record("deactivate")

    def record(self, command):
        with open(os.path.join(os.environ["SCRATCH"], "heard"), "a") as heard:
            print(command, file=heard)


Numbers().run()
