package store

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"io"
	"os"
)

// This file reads bbolt's own format, to catch what bbolt would hide or not
// survive: a bad meta page, from which it silently goes back one commit; a short
// file, which it takes for new or faults on; and a cycle of pages, on which it
// overflows the stack.
//
//	page     id u64, flags u16, count u16, overflow u32, then count elements
//	meta     magic u32, version u32, page size u32, flags u32, root u64, sequence u64,
//	         freelist u64, pages u64, txid u64, FNV-1a u64
//	branch   position u32, key size u32, child u64
//	leaf     flags u32, position u32, key size u32, value size u32
//	bucket   root u64 (0 if inline), sequence u64, then an inline leaf page
const (
	pageSize       = 4096
	pageHeaderSize = 16
	elementSize    = 16
	metaSize       = 64
	bucketSize     = 16
	branchPage     = 1
	leafPage       = 2
	bucketElement  = 1
	// maxIndexPages is the most that a leaf of buckets can span. It has a few
	// that are inline, each under a quarter of a page, or it would have split.
	maxIndexPages = 2
)

var native = binary.NativeEndian

type boltMeta struct{ root, pages, txid uint64 }

// readMeta returns the newer meta page, if both are sound and the file is whole.
func readMeta(f *os.File) (boltMeta, error) {
	var newest boltMeta
	for page := range int64(2) {
		var b [metaSize]byte
		if err := readAt(f, b[:], page*pageSize+pageHeaderSize); err != nil {
			return newest, err
		}
		sum := fnv.New64a()
		sum.Write(b[:56])
		if sum.Sum64() != native.Uint64(b[56:]) || native.Uint32(b[8:]) != pageSize {
			return newest, damagef("meta page %d fails its checksum", page)
		}
		if txid := native.Uint64(b[48:]); txid >= newest.txid {
			newest = boltMeta{root: native.Uint64(b[16:]), pages: native.Uint64(b[40:]), txid: txid}
		}
	}
	info, err := f.Stat()
	if err != nil {
		return newest, err
	}
	if uint64(info.Size())/pageSize < newest.pages {
		return newest, damagef("it is cut short, at %d bytes of %d", info.Size(), newest.pages*pageSize)
	}
	return newest, nil
}

// reach says which pages a transaction is going to visit.
type reach int

const (
	lastPages reach = iota // those on the way to each bucket's last key
	allPages
)

// checkTree checks that the pages in reach form a tree within the file.
func checkTree(f *os.File, m boltMeta, pages reach) error {
	seen := map[uint64]bool{}
	buf := make([]byte, maxIndexPages*pageSize)
	for todo := []uint64{m.root}; len(todo) > 0; {
		id := todo[len(todo)-1]
		if id < 2 || id >= m.pages || seen[id] {
			return damagef("page %d is out of place", id)
		}
		seen[id] = true
		page := buf[:pageSize]
		if err := readAt(f, page, int64(id)*pageSize); err != nil {
			return err
		}
		length := uint64(native.Uint32(page[12:])) + 1
		if native.Uint64(page) != id || length > m.pages-id {
			return damagef("page %d has a bad header", id)
		}
		if length > 1 && length <= maxIndexPages {
			page = buf[:length*pageSize]
			if err := readAt(f, page[pageSize:], int64(id+1)*pageSize); err != nil {
				return err
			}
		}
		ids, ok := children(page)
		if !ok {
			return damagef("page %d is malformed", id)
		}
		if pages == lastPages && id != m.root && len(ids) > 1 {
			ids = ids[len(ids)-1:]
		}
		todo = append(todo[:len(todo)-1], ids...)
	}
	return nil
}

// children returns the pages that a branch, or a leaf's buckets, point to.
func children(page []byte) (ids []uint64, ok bool) {
	kind, count := native.Uint16(page[8:]), int(native.Uint16(page[10:]))
	if kind != branchPage && kind != leafPage || count == 0 || pageHeaderSize+count*elementSize > len(page) {
		return nil, false
	}
	for i := range count {
		element := page[pageHeaderSize+i*elementSize:]
		if kind == branchPage {
			ids = append(ids, native.Uint64(element[8:]))
			continue
		}
		if native.Uint32(element)&bucketElement == 0 {
			continue
		}
		at, size := uint64(native.Uint32(element[4:]))+uint64(native.Uint32(element[8:])), uint64(native.Uint32(element[12:]))
		if size < bucketSize || at+size > uint64(len(element)) {
			return nil, false
		}
		bucket := element[at : at+size]
		if root := native.Uint64(bucket); root != 0 {
			ids = append(ids, root)
		} else if size < bucketSize+pageHeaderSize || native.Uint16(bucket[bucketSize+8:]) != leafPage {
			return nil, false
		}
	}
	return ids, true
}

func readAt(f *os.File, b []byte, offset int64) error {
	_, err := f.ReadAt(b, offset)
	if errors.Is(err, io.EOF) {
		return damagef("it is cut short")
	}
	return err
}
