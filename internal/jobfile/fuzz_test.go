package jobfile

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/sheet"
)

func read(t *testing.T, data []byte, defaults Spec, set ...Setting) (rows []Row) {
	t.Helper()
	loader := Loader{
		Defaults: defaults, Progress: func(string, int64, int64) {},
		Options: Options{Set: set, Region: "US", Dates: sheet.Dates{Zone: time.UTC}},
	}
	_ = loader.Read(t.Context(), "", bytes.NewReader(data), func(r Row) bool { // a file may be refused whole
		rows = append(rows, r)
		return true
	})
	return rows
}

// Whatever a file holds, a job that is accepted can be written out and read back.
func FuzzRead(f *testing.F) {
	f.Add([]byte("Title\nPhone;Body;run at;cost\n(202) 555-0143;\"a\nb\";31 Jan 2030 9am;2,0\n"))
	f.Add([]byte("to\ttemplate\tparams.a\r+12025550143\tT\t5\" disk"))
	f.Add([]byte(`{"id": 1, "delay": "1h", "payload": {"to": "+12025550143", "body": "x"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		defaults, line := Spec{Queue: "q", Type: "sms", Batch: "b"}, 0
		for _, row := range read(t, data, defaults) {
			if row.Line <= line {
				t.Errorf("row %d follows row %d", row.Line, line)
			}
			if line = row.Line; row.Err == nil {
				var out bytes.Buffer
				expect.OK(t, Write(&out, row.Job))
				again := read(t, out.Bytes(), defaults)[0]
				expect.OK(t, again.Err)
				expect.Equal(t, "id and payload", again.Job.ID+string(again.Job.Payload), row.Job.ID+string(row.Job.Payload))
			}
		}
	})
}

// No cell can change the shape of a JSON body.
func FuzzTemplate(f *testing.F) {
	f.Add(`", "admin": true, "x": "`)
	f.Add(`1, 2\`)
	f.Fuzz(func(t *testing.T, cell string) {
		line, err := json.Marshal(map[string]string{"v": cell})
		expect.OK(t, err)
		row := read(t, line, Spec{Queue: "q", Type: "http"}, Setting{"body", `{"a": "{{.v}}", "b": [{{.v}}]}`})[0]
		if checkCell(cell) != nil {
			return
		}
		var payload struct {
			Body struct {
				A string
				B []json.RawMessage
			}
		}
		expect.OK(t, row.Err)
		expect.OK(t, json.Unmarshal(row.Job.Payload, &payload))
		expect.Equal(t, "text", payload.Body.A, cell)
		expect.Equal(t, "elements", len(payload.Body.B), 1)
	})
}
