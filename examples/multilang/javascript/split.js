// Splits lines into words, with Storm's storm.js.
"use strict";

const storm = require("storm");

class Split extends storm.BasicBolt {
  /**
   * @override
   * @param {storm.Tuple} tuple
   * @param {() => void} done acks the tuple
   */
  process(tuple, done) {
    for (const word of String(tuple.values[0]).match(/\S+/g) ?? []) {
      this.emit({ tuple: [word], anchorTupleId: tuple.id }, () => {});
    }
    done();
  }
}

new Split().run();
