// Idle never calls spate.Main.
package main

func main() { println("nothing to do") }
