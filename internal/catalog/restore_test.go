package catalog_test

import (
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
)

func stepOf(hold catalog.HoldID, step catalog.Step) catalog.Command {
	return catalog.Command{Transfer: &catalog.Transfer{Hold: hold, Step: step}}
}

func (r *roster) checkpoint(offset meta.Offset) {
	r.Helper()
	r.do(catalog.Command{Commit: &catalog.Commit{
		Owner:  catalog.Owner{Topology: "t1", Incarnation: 1},
		Commit: meta.Commit{Seq: uint64(offset), Tasks: map[meta.TaskName]meta.Progress{rosterTask: {Offset: offset}}},
	}})
}

func TestLogsAndBlobsAreKeptUntilTheLastBackupEndsOrLapses(t *testing.T) {
	r := newRoster(t, "a", "b", "c")
	r.host("a", "a", "b", "c")
	r.checkpoint(10)
	r.do(stepOf("first", catalog.BeginBackup))
	r.checkpoint(20)
	r.do(stepOf("second", catalog.BeginBackup))
	r.checkpoint(30)
	r.do(stepOf("first", catalog.BeginBackup))
	if saved := r.Holds["first"].Topologies["t"]; saved.Progress[rosterTask].Offset != 10 {
		t.Errorf("a repeated step moved the backup to %+v", saved.Progress)
	}
	if r.do(stepOf("first", catalog.ReleaseLogs)); r.log().Trimmed > 20 {
		t.Errorf("the log is trimmed to %d under the second backup", r.log().Trimmed)
	}

	r.now = r.now.Add(catalog.HoldLease)
	r.do(stepOf("first", catalog.Renew))
	r.now = r.now.Add(time.Second)
	if !r.Holds.Lapsed(r.now) {
		t.Fatal("a hold that was not renewed lasts")
	}
	r.do(stepOf("", catalog.End))
	r.refuse(stepOf("second", catalog.Renew), "gave it up")
	if r.log().Trimmed != 30 {
		t.Errorf("the log is trimmed to %d, and not to its checkpoint", r.log().Trimmed)
	}
	r.do(catalog.Command{Kill: &catalog.Kill{Name: "t", Purge: true}})
	if r.Holds.Pinned()["code"] != catalog.CodeBlob {
		t.Error("the program of a topology that is being backed up may be deleted")
	}
	if r.do(stepOf("first", catalog.End)); len(r.Holds) > 0 {
		t.Errorf("the holds are %+v", r.Holds)
	}
}

func TestARestoreHappensWholeAndOnce(t *testing.T) {
	old := newRoster(t, "a", "b", "c")
	old.host("a", "a", "b", "c")
	old.checkpoint(10)
	r := newRoster(t, "x", "y", "z")
	restore := func(hold catalog.HoldID, request string) error {
		r.do(stepOf(hold, catalog.BeginRestore))
		stage, install := stepOf(hold, catalog.Stage), stepOf(hold, catalog.Install)
		stage.Transfer.Topology, stage.Transfer.Request, install.ID = old.Topologies["t"].Reborn(meta.TopologyID(hold)), request, request
		if err := r.try(stage); err != nil {
			return err
		}
		if _, kept := r.LogView().Topologies[meta.TopologyID(hold)].Logs[rosterTask]; !kept || r.TopologyByID(meta.TopologyID(hold)) != nil {
			t.Error("a staged topology is not known to the keepers alone")
		}
		return r.try(install)
	}
	for _, attempt := range []catalog.HoldID{"first", "again"} {
		if err := restore(attempt, "request"); err != nil {
			t.Fatal(err)
		}
	}
	got := r.Topologies["t"]
	if got.ID != "first" || got.Slots[0].Node != "" || got.Generation <= old.Topologies["t"].Generation || r.log().End().Offset != 10 {
		t.Errorf("it restored %+v", got)
	}
	if restore("other", "another request") == nil {
		t.Error("a restore replaced a topology")
	}
}
