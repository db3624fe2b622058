// Release builds an archive of the spate command for each platform, and their
// checksums. Run it at the top of a clone:
//
//	go run ./internal/release [-out FOLDER] [OS/ARCH ...]
//
// The version is the one that Go stamps: the commit's tag, or else its time and hash.
package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

var allPlatforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}

func main() {
	out := flag.String("out", "bin/release", "the `folder` for the archives")
	flag.Parse()
	platforms := allPlatforms
	if flag.NArg() > 0 {
		platforms = flag.Args()
	}
	if err := release(*out, platforms); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func release(out string, platforms []string) error {
	tracked, err := output(exec.Command("git", "ls-files", "-z"))
	if err != nil {
		return err
	}
	source := strings.Split(strings.TrimSuffix(tracked, "\x00"), "\x00")
	temp, err := os.MkdirTemp("", "spate-release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, platform := range platforms {
		binary := filepath.Join(temp, "spate")
		name, err := build(binary, platform)
		if err != nil {
			return err
		}
		archive, err := pack(name, binary, source)
		if err != nil {
			return err
		}
		path := filepath.Join(out, name+".tar.gz")
		if err := os.WriteFile(path, archive, 0o644); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), filepath.Base(path))
		fmt.Println(path)
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o644)
}

// build writes a binary that needs no C library, and returns its release's name.
func build(binary, platform string) (string, error) {
	goos, goarch, ok := strings.Cut(platform, "/")
	if !ok {
		return "", fmt.Errorf("%q is not a platform, such as %s", platform, allPlatforms[0])
	}
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=true", "-ldflags=-s -w", "-o", binary, "./cmd/spate")
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOOS="+goos, "GOARCH="+goarch)
	if _, err := output(cmd); err != nil {
		return "", err
	}
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return "", err
	}
	if !strings.HasPrefix(info.Main.Version, "v") {
		return "", fmt.Errorf("the build has the version %s; release from a clone, in which Go can read the commit", info.Main.Version)
	}
	return fmt.Sprintf("spate-%s-%s-%s", info.Main.Version, goos, goarch), nil
}

func output(cmd *exec.Cmd) (string, error) {
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return string(out), nil
}
