package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

func TestANewProjectDoesWhatItsReadmeSays(t *testing.T) {
	t.Parallel()
	for language, want := range map[string]string{"go": "2000", "yaml": "2000", "python": "2300"} {
		t.Run(language, func(t *testing.T) {
			if _, err := exec.LookPath("python3"); language == "python" && err != nil && os.Getenv("CI") == "" {
				t.Skip("python3 is not installed")
			}
			d := newDesk(t)
			d.dir = filepath.Join(d.dir, "My Shop")
			must(0, os.Mkdir(d.dir, 0o700))
			d.run(fmt.Sprintf("spate init . --lang %s --source %q", language, d.repo))
			if results := d.follow(filepath.Join(d.dir, "README.md")); !regexp.MustCompile(`(?m)^ada +2 +` + want + `$`).MatchString(results) {
				t.Errorf("got\n%s", results)
			}
		})
	}
}
