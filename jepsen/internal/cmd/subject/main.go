// Subject is the program that the harness deploys. Its argument is a subject.Config, as JSON.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/jepsen/internal/subject"
)

func main() {
	var cfg subject.Config
	if err := json.Unmarshal([]byte(os.Args[len(os.Args)-1]), &cfg); err != nil {
		log.Fatalf("subject: read the argument: %v", err)
	}
	spate.Main(subject.Topology(cfg))
}
