package pipeline

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/spate-stream/spate/internal/bundle"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/workerapi"
)

// originName is where a worker finds its origin.
const originName = bundle.Reserved + "/pipeline.json"

// Bring has the file that a setting names uploaded with the pipeline, and returns the
// path by which this process can open it. A relative path starts at the pipeline's folder.
func (s *Step) Bring(setting *string) string {
	name := filepath.ToSlash(filepath.Clean(*setting))
	if !filepath.IsLocal(*setting) {
		name = path.Join(bundle.Reserved, "files", string(meta.HashOf([]byte(name))[:12]), path.Base(name))
	}
	if s.venue == inWorker {
		return name
	}
	local := *setting
	if !filepath.IsAbs(local) {
		local = filepath.Join(s.folder, local)
	}
	s.brought = append(s.brought, meta.Include{Name: name, Path: local})
	return local
}

// Folder has the pipeline's folder uploaded with it, and returns that folder's path in
// this process. Any of the names that is a file in it is uploaded for certain.
func (s *Step) Folder(names ...string) string {
	s.bringsFolder = true
	for _, name := range names {
		if info, err := os.Stat(filepath.Join(s.folder, name)); err == nil && info.Mode().IsRegular() && filepath.IsLocal(name) {
			s.Bring(&name)
		}
	}
	return s.folder
}

func (l *loader) checkIncludes() {
	for i, name := range l.document.Include {
		setting := &l.document.Include[i]
		switch _, err := os.Stat(filepath.Join(l.folder, name)); {
		case l.failed[setting] || l.venue == inWorker:
		case !filepath.IsLocal(name):
			l.mistakes.add(l.places[setting], "%q is not a path within the pipeline's folder", name)
		case err != nil:
			l.mistakes.add(l.places[setting], "%v", err)
		}
	}
}

// Describe returns the pipeline's graph, and the files to upload for it.
func (p *Pipeline) Describe() (workerapi.Description, error) {
	l := p.loader
	o := l.origin
	o.File = filepath.Base(o.File) // However it was named, the same file is the same upload.
	data, err := json.Marshal(o)
	if err != nil {
		return workerapi.Description{}, err
	}
	wanted := append(slices.Clone(l.brought), meta.Include{Name: originName, Data: data})
	for _, name := range l.document.Include {
		wanted = append(wanted, meta.Include{Name: filepath.ToSlash(name), Path: filepath.Join(l.folder, name)})
	}
	if l.bringsFolder && len(l.document.Include) == 0 && !bundle.Shared(l.folder) {
		wanted = append(wanted, meta.Include{Name: ".", Path: l.folder})
	}
	files, err := bundle.List(wanted, slices.Concat(bundle.DataPaths(&p.graph, o.Dir), l.secretFiles))
	if errors.Is(err, bundle.ErrTooLarge) {
		err = fmt.Errorf("%w; move %s and its scripts to a folder of their own, or list what it needs with include: [FILE, FOLDER]", err, l.origin.File)
	}
	return workerapi.Description{Protocol: workerapi.Protocol, Graph: p.graph, Include: files}, err
}

// loadUploaded loads the pipeline in a worker's working directory.
func (r *Registry) loadUploaded() (*Pipeline, error) {
	data, err := os.ReadFile(originName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("no pipeline was uploaded with this worker")
	}
	var o origin
	if err == nil {
		err = json.Unmarshal(data, &o)
	}
	if err != nil {
		return nil, fmt.Errorf("read the uploaded pipeline: %w", err)
	}
	return r.load(o, inWorker, func(name string) (string, bool) {
		value, set := o.Variables[name]
		return value, set
	})
}
