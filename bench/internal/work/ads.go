package work

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/spate-stream/spate/bench/internal/auction"
)

// Ads returns the Yahoo streaming benchmark, on n events. Its input is a new
// folder under dir, with campaigns.csv and two files of events that cover the same time.
func Ads(dir string, n int) (Work, error) {
	return adEvents(dir, n, 20, func() (_, _ string) { return "", "" })
}

// WideAds is Ads on events that have about 100 members, of which the job reads three.
func WideAds(dir string, n int) (Work, error) {
	const variants, membersEach = 2000, 50
	r := random()
	words := vocabulary(r)
	var before, after []string
	for range variants {
		before, after = append(before, members(r, words, 0, membersEach)+","), append(after, ","+members(r, words, membersEach, 2*membersEach))
	}
	return adEvents(dir, n, 2, func() (_, _ string) { return pick(r, before), pick(r, after) })
}

// members returns some members of a wide event. Each name has its own kind of value,
// and one name in ten is there only half of the time. Nested objects use the names
// that the job reads, so that a parser which merely searches gets a wrong answer.
func members(r *rand.Rand, words []string, from, to int) string {
	phrases := []string{"Größe ändern", "東京都渋谷区の天気", "Привет, мир", "très bien 👍", "مرحبا بالعالم"}
	escapes := []string{`say \"hi\"\n`, `C:\\Users\\ann`, `https:\/\/example.com\/a`, `caf\u00e9 \ud83d\ude00`, `\"event_type\":\"view\"`}
	word := func() string { return pick(r, words) }
	kinds := []func() any{
		func() any { return r.IntN(100_000) },
		func() any { return `"` + word() + `"` },
		func() any { return `"` + pick(r, phrases) + " " + word() + `"` },
		func() any { return r.IntN(2) == 0 },
		func() any { return `"` + word() + " " + pick(r, escapes) + `"` },
		func() any { return fmt.Sprintf("%.3f", r.NormFloat64()*100) },
		func() any { return `"` + uuids(r, 1)[0] + `"` },
		func() any { return pick(r, []string{"null", `""`, "[]"}) },
		func() any {
			return fmt.Sprintf(`{"ad_id":"%s","at":{"event_time":%d,"tags":["%s"]}}`, word(), r.Uint32(), word())
		},
		func() any { return "[" + strings.Repeat(fmt.Sprint(r.IntN(1000), ","), r.IntN(5)) + "0]" },
		func() any { return `"` + word() + " " + word() + " " + word() + `"` },
	}
	var all []string
	for i := from; i < to; i++ {
		if i%10 != 5 || r.IntN(2) == 0 {
			all = append(all, fmt.Sprintf(`"%s_%s":%v`, words[100+i], words[i], kinds[i%len(kinds)]()))
		}
	}
	return strings.Join(all, ",")
}

// adEvents writes events with the text that around gives before and after their usual members.
func adEvents(dir string, n, perMillisecond int, around func() (before, after string)) (Work, error) {
	const campaigns, adsEach, start = 100, 10, 1_700_000_000_000
	dir, err := os.MkdirTemp(dir, "ads-")
	if err != nil {
		return Work{}, err
	}
	r := random()
	ids, ads := uuids(r, campaigns), uuids(r, campaigns*adsEach)
	table := []byte("ad_id,campaign_id\n")
	for i, ad := range ads {
		table = fmt.Appendf(table, "%s,%s\n", ad, ids[i/adsEach])
	}
	err = os.WriteFile(filepath.Join(dir, "campaigns.csv"), table, 0o600)

	others, views := uuids(r, 10_000), map[cell]int{}
	adTypes, eventTypes := []string{"banner", "modal", "sponsored-search", "mail", "mobile"}, []string{"view", "click", "purchase"}
	for task := range auction.Tasks {
		file, createErr := os.Create(filepath.Join(dir, fmt.Sprintf("events-%d.jsonl", task)))
		if createErr != nil {
			return Work{}, createErr
		}
		out := bufio.NewWriterSize(file, 1<<20)
		for i := task; i < n; i += auction.Tasks {
			ad, kind, at := r.IntN(len(ads)), pick(r, eventTypes), start+int64(i/perMillisecond)-r.Int64N(1000)
			before, after := around()
			fmt.Fprintf(out, `{%s"user_id":"%s","page_id":"%s","ad_id":"%s","ad_type":"%s","event_type":"%s","event_time":%d,"ip_address":"192.0.2.1"%s}`+"\n",
				before, pick(r, others), pick(r, others), ads[ad], pick(r, adTypes), kind, at, after)
			if kind == "view" {
				views[cell{windowEnd(at, auction.Window), int64(ad / adsEach)}]++
			}
		}
		// The sync keeps the writing of the input out of the first run.
		err = errors.Join(err, out.Flush(), file.Sync(), file.Close())
	}
	w := Work{Job: "ads", Input: dir, Items: n}
	for c, count := range views {
		w.want = append(w.want, result(c.end, `"campaign_id":%q,"views":%d`, ids[c.key], count))
	}
	return w, err
}

func uuids(r *rand.Rand, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", r.Uint32(), r.IntN(1<<16), r.IntN(1<<16), r.IntN(1<<16), r.Int64N(1<<48))
	}
	return ids
}

func pick(r *rand.Rand, from []string) string { return from[r.IntN(len(from))] }
