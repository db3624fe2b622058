// A spout and a bolt on Storm's own adapter.
const storm = require("storm");

const ignore = () => {};

class Lines extends storm.Spout {
  initialize(conf, context, done) {
    this.left = conf.count;
    this.log("before the pid");
    done();
    this.emit({ tuple: ["early", null], stream: "notes" }, ignore);
  }
  activate(done) { done(); }
  deactivate(done) { done(); }
  nextTuple(done) {
    if (this.left > 0) this.emit({ tuple: ["naïve café"], id: --this.left }, ignore);
    done();
  }
  ack(id, done) { this.emit({ tuple: ["ack", id], stream: "notes" }, done); }
}

class Split extends storm.BasicBolt {
  process(tup, done) {
    for (const word of tup.values[0].split(" ")) this.emit({ tuple: [word], anchorTupleId: tup.id }, ignore);
    done();
  }
}

new (process.argv[2] === "spout" ? Lines : Split)().run();
