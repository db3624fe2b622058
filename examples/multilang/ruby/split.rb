# frozen_string_literal: true

require 'storm'

# Splits lines into words, with Storm's storm.rb.
class Split < Storm::Bolt
  def process(tuple)
    tuple.values.first.split.each { |word| emit([word], anchor: tuple) }
    ack(tuple)
  end
end

$stdin.set_encoding(Encoding::UTF_8)
Split.new.run
