"""A pystorm bolt that splits lines, and obeys those that start with an exclamation mark."""

import os
import subprocess
import sys
import time

import pystorm


def first_time(name):
    """Reports whether no child of this test has asked about the name before."""
    try:
        os.mkdir(os.path.join(os.environ["SCRATCH"], name))
    except FileExistsError:
        return False
    return True


def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


class Split(pystorm.Bolt):
    def initialize(self, conf, context):
        self.conf = conf
        time.sleep(conf.get("start.delay", 0))

    def process_tick(self, tup):
        self.emit(["tick", tup.values[0]], stream="notes")

    def process(self, tup):
        line = tup.values.line
        if isinstance(line, str) and not line.startswith("!"):
            for word in line.split():
                self.emit([word])
        elif isinstance(line, str):
            name, *args = line[1:].split()
            if not name.endswith("_once") or first_time(name):
                getattr(self, "do_" + name.removesuffix("_once"))(tup, *args)
        else:
            self.emit([type(line).__name__, line], stream="notes")

    def do_exit(self, tup):
        print("the last words", file=sys.stderr, flush=True)
        os._exit(3)

    def do_halfway(self, tup):
        self.emit(["a"])
        os.kill(os.getpid(), 9)

    def do_raise(self, tup):
        raise ValueError("no good")

    def do_rubbish(self, tup):
        os.write(1, b"hello there\n")

    def do_hang(self, tup):
        time.sleep(60)

    def do_spin(self, tup, seconds="60"):
        spin(float(seconds))

    def do_sleep(self, tup, seconds):
        time.sleep(float(seconds))

    def do_grow(self, tup, size):
        self.emit(["x" * int(size)])

    def do_stray(self, tup):
        self.emit([1], stream="nowhere")

    def do_reject(self, tup):
        self.send_message({"command": "reject", "id": tup.id, "msg": "not wanted"})

    def do_pids(self, tup):
        for pid in os.getpid(), subprocess.Popen(["sleep", "60"]).pid:
            self.emit(["pid", pid], stream="notes")

    def do_route(self, tup, task):
        self.emit(["tasks", self.emit(["routed"], need_task_ids=True)], stream="notes")
        self.emit(["direct"], stream="picked", direct_task=int(task))

    def do_describe(self, tup):
        self.emit(["context", self.context], stream="notes")
        self.emit(["conf", self.conf], stream="notes")
        self.emit(["env", [os.environ["PLAIN"], os.environ["SECRET"], os.getcwd()]], stream="notes")

    def do_report(self, tup):
        self.log("take care", level="warn")
        print("an aside", file=sys.stderr, flush=True)
        self.report_metric("seen", 2)
        self.report_metric("seen", 3)


class Batches(pystorm.BatchingBolt):
    def process_batch(self, key, tups):
        self.emit([len(tups)])


if __name__ == "__main__":
    (Batches if sys.argv[1:] == ["batches"] else Split)().run()
