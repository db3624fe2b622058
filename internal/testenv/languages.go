package testenv

import (
	"path/filepath"
)

// Pystorm returns the path of a Python that can import pystorm.
func Pystorm(t T) string {
	t.Helper()
	return Cached(t, "python/bin/python3")
}

// StormAdapters returns the folder that holds storm.py, storm.rb and storm.js.
func StormAdapters(t T) string {
	t.Helper()
	return Cached(t, "jars/resources")
}

// ClassPath returns a Java class path that has Gson, Clojure and data.json.
func ClassPath(t T) string {
	t.Helper()
	return filepath.Join(Cached(t, "jars"), "*")
}
