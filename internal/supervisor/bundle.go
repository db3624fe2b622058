package supervisor

import (
	"errors"
	"os"
	"os/exec"
	"slices"

	"github.com/spate-stream/spate/internal/bundle"
)

// folderSuffix names the unpacked copy of a bundle, beside the bundle.
const folderSuffix = ".d"

// unpack makes the folder of a checked program, if that is a bundle. A folder is
// never synced, so one from before the node started is not trusted.
func (p *programs) unpack(path string) error {
	folder := path + folderSuffix
	if _, ours := p.unpacked.Load(path); ours {
		if _, err := os.Stat(folder); err == nil {
			return nil
		}
	}
	p.unpacked.Delete(path)
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := os.RemoveAll(folder); err != nil {
		return err
	}
	if err = bundle.Unpack(file, folder); errors.Is(err, bundle.ErrNotBundle) {
		return nil
	} else if err == nil {
		p.unpacked.Store(path, true)
	}
	return err
}

// enterBundle changes a command whose Path is a bundle into one that runs in it.
func (p *programs) enterBundle(cmd *exec.Cmd) (err error) {
	if _, isBundle := p.unpacked.Load(cmd.Path); !isBundle {
		return nil
	}
	cmd.Dir = cmd.Path + folderSuffix
	if cmd.Path = bundle.Program(cmd.Dir); cmd.Path == "" {
		cmd.Path, err = os.Executable()
		cmd.Args = slices.Insert(cmd.Args, 1, bundle.OwnWorker)
	}
	return err
}
