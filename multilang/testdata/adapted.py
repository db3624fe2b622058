"""A spout and a bolt on Storm's own adapter."""

import sys

import storm


class Lines(storm.Spout):
    def initialize(self, conf, context):
        self.left = conf["count"]
        storm.emit(["early", None], stream="notes")

    def nextTuple(self):
        if self.left > 0:
            self.left -= 1
            storm.emit(["naïve café"], id=self.left)

    def ack(self, id):
        storm.emit(["ack", id], stream="notes")


class Split(storm.BasicBolt):
    def process(self, tup):
        for word in tup.values[0].split():
            storm.emit([word])


(Lines if sys.argv[1] == "spout" else Split)().run()
