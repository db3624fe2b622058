package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path"

	"github.com/spate-stream/spate/internal/scaffold"
)

// pack returns an archive of one folder. It has the command, and beside it the
// source, which holds the docs and which Go projects import.
func pack(folder, binary string, source []string) ([]byte, error) {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	w := tar.NewWriter(zipped)
	err := add(w, path.Join(folder, "spate"), binary)
	for _, file := range []string{"LICENSE", "NOTICE"} {
		err = errors.Join(err, add(w, path.Join(folder, file), file))
	}
	for _, file := range source {
		err = errors.Join(err, add(w, path.Join(folder, scaffold.SourceFolder, file), file))
	}
	err = errors.Join(err, w.Close(), zipped.Close())
	return archive.Bytes(), err
}

// add leaves out the file's owner and time, so that a commit always gives the same archive.
func add(w *tar.Writer, name, file string) error {
	info, err := os.Stat(file)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Size: int64(len(data)), Mode: 0o644}
	if info.Mode()&0o100 != 0 {
		header.Mode = 0o755
	}
	if err := w.WriteHeader(header); err != nil {
		return err
	}
	_, err = w.Write(data)
	return err
}
