# A spout and a bolt on Storm's own adapter.
require "storm"

class Lines < Storm::Spout
  def open(conf, _context)
    @left = conf["count"]
    emit ["early", nil], stream: "notes"
  end

  def nextTuple
    emit ["naïve café"], id: @left -= 1 if @left > 0
  end

  def ack(id) = emit(["ack", id], stream: "notes")
end

class Split < Storm::Bolt
  def process(tuple)
    tuple.values[0].split.each { |word| emit [word], anchor: tuple }
    ack tuple
  end
end

(ARGV[0] == "spout" ? Lines : Split).new.run
