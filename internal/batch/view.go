package batch

import "unsafe"

// View returns bytes as a string, without a copy. The caller must not change them
// while the string, or any part of it, is in use.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
