package multilang

var RunSpout = Command.runSpout
