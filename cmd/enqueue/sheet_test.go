package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"github.com/spillway-queue/spillway/internal/expect"
)

// dry runs without any Redis.
func dry(t *testing.T, input string, args ...string) (stdout, stderr string) {
	t.Helper()
	return rig{T: t}.enqueue(input, append([]string{"--dry-run", "--type=sms"}, args...)...)
}

func encoded(t *testing.T, in encoding.Encoding, text string) string {
	t.Helper()
	text, err := in.NewEncoder().String(text)
	expect.OK(t, err)
	return text
}

func file(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	expect.OK(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestEveryFormOfASheetGivesTheCleanResult(t *testing.T) {
	t.Parallel()
	const clean = "to,first_name,run_at\n+12025550143,李,2030-01-31T14:00:00Z\n+12025550144,Ann,\n"
	common := []string{"--batch=b", "--set=body=Hi {{.first_name}}", "--zone=America/New_York", "--region=us"}
	want, summary := dry(t, clean, common...)
	expect.Contains(t, want, `"run_at":"2030-01-31T14:00:00Z","payload":{"to":"+12025550143","body":"Hi 李"}`, `"id":"b:lax72avodffqz3b2"`)
	expect.Equal(t, "summary", summary, "stdin: 2 rows, 0 bad, 2 segments; nothing was enqueued\n")

	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	forms := map[string]string{
		"semicolons": with(",", ";"), "tabs": with(",", "\t"), "CRLF": with("\n", "\r\n"), "CR": with("\n", "\r"),
		"UTF-8 mark":    "\ufeff" + clean,
		"UTF-16":        encoded(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), with(",", "\t", "\n", "\r\n")),
		"UTF-16BE":      encoded(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), clean),
		"header":        with("to,first_name,run_at", ` TO , "First Name",Run At`),
		"phone column":  with("to,", "Phone Number,"),
		"empty rows":    "\n,,\n" + with("\n", "\n\n , ,\n"),
		"title":         "sep=;\nTo\nSubject:;\"Spring, 2030\";\n\n" + with(",", ";"),
		"joined":        with("Z\n", "Z\nto,first_name,run_at\n"),
		"other columns": with("run_at\n", "run_at,notes,notes,\n", "Z\n", "Z,5\" disk,,\n", "Ann,", "Ann,,\"two\nlines\""),
		"short row":     with("Ann,\n", "Ann"),
		"phones":        with("+12025550143", "(202) 555-0143", "+12025550144", "12025550144.0"),
		"text cells":    with("+12025550143", `="+1 202 555 0143"`, "+12025550144", "'+12025550144"),
		"JSON Lines":    "\ufeff" + `{"to": "+12025550143", "first_name": "李", "run_at": "2030-01-31T14:00:00Z"}` + "\r\n" + `{"to": 2025550144, "First name": "Ann", "run_at": null}`,
	}
	for _, date := range []string{
		"2030-01-31 09:00", "2030/1/31 9:00:00", "31.01.2030 09:00", "1/31/30 9:00 AM", "31-Jan-2030 09:00", "2030年1月31日 09:00",
		`"Thursday, January 31st, 2030 at 9am"`, "2030-01-31 22:00:00.000 +08:00", "2030-01-31 14:00 UTC", "2030-01-31T09:00:00", "47514.375",
	} {
		forms[date] = with("2030-01-31T14:00:00Z", date)
	}
	for name, form := range forms {
		got, stderr := dry(t, form, common...)
		expect.Equal(t, name, got+stderr, want+summary)
	}
	got, _ := dry(t, encoded(t, simplifiedchinese.GBK, clean), append(common, "--encoding=GBK")...)
	expect.Equal(t, "GBK", got, want)
}

func TestSheetErrorsNameTheRowColumnAndValue(t *testing.T) {
	t.Parallel()
	for want, c := range map[string][]string{
		`stdin:3: column "Phone": is "8.6138E+12": a spreadsheet has rounded`:       {"Phone,body\n+12025550143,\"two\nlines\"\n8.6138E+12,x"},
		`stdin:2: column "code": is "1.2E+11"`:                                      {"to,code\n+12025550143,1.2E+11", "--set=body={{.code}}"},
		`column "run_at": is "01/02/2030", whose day and month could be swapped`:    {"to,body,run_at\n+12025550143,x,01/02/2030", "--zone=UTC"},
		`"run_at":"2030-02-01T00:00:00Z"`:                                           {"to,body,run_at\n+12025550143,x,01/02/2030", "--zone=UTC", "--date-order=dmy"},
		`is "2030-01-31", which names no time zone`:                                 {"to,body,run_at\n+12025550143,x,2030-01-31"},
		`is "2030-02-30", want a date`:                                              {"to,body,run_at\n+12025550143,x,2030-02-30"},
		`--set body: the template has {{.nick}}, but the columns are ["to" "name"]`: {"to,name\n+12025550143,x", "--set=body={{.nick}}"},
		`stdin:2: column "body": is "\xc0\xee", which has bytes that are not valid`: {"to,body\n+12025550143,\xc0\xee"},
		`column "body": is "x�", which has bytes`:                                   {"to,body\n+12025550143,x\xff", "--encoding=gbk"},
		`stdin:2: column "to": is "2025550143", want it to begin with +`:            {"to,body\n2025550143,x"},
		`stdin:3: has the same id as row 2`:                                         {"to,body\n+12025550143,x\n+1 202 555 0143,y", "--batch=b"},
		`stdin:2: has 3 cells, but the header has 2`:                                {"to,body\n+12025550143,Hello, you"},
		`stdin:2: has a quote that is not closed`:                                   {"to,body\n+12025550143,\"Hello\n+12025550144,x\n"},
		`a row is over 2 MiB`:                                                       {"to,body\n\"" + strings.Repeat("x\n", 2<<20)},
		`no header: row 1 is "+12025550143,x"`:                                      {"+12025550143,x"},
		`no column is named body, and there is no --set body`:                       {"to,name\n+12025550143,x"},
		`"Phone" and "Mobile" would both fill to`:                                   {"Phone,Mobile,body\n1,2,x"},
		`column "type": is "premium", but the queue takes sms`:                      {"to,body,type\n+12025550143,x,premium"},
		`--set bdoy: is no field`:                                                   {"to\n+12025550143", "--set=bdoy=x"},
		`is a JSON array`:                                                           {"[{}]"},
	} {
		stdout, stderr := dry(t, c[0], c[1:]...)
		expect.Contains(t, stdout+stderr, want)
	}
}

func TestValuesStayTextInTemplates(t *testing.T) {
	t.Parallel()
	const row = "email,name,n,link\nli@example.com,\"<b>a/../b?&\"\", 1\",7,https://shop.example/x?y=1\n"
	page := file(t, "page.html", "\ufeff<!--[if mso]><p>{{.name}}</p><![endif]-->\r\n<a href=\"https://x.example/?q={{.name}}\">\r\n")
	for want, args := range map[string][]string{
		`"html":"<!--[if mso]><p>&lt;b&gt;a/../b?&amp;&#34;, 1</p><![endif]-->\n<a href=\"https://x.example/?q=%3cb%3ea%2f..%2fb%3f%26%22%2c%201\">"`: {"--type=email", "--set=subject=x", "--set=html=@" + page},
		`"subject":"@<b>a/../b?&\", 1"`:                                {"--type=email", "--set=subject=@@{{.Name}}", "--set=text=x"},
		`"path":"/c/a%2Fb?to=li%40example.com"`:                        {"--type=http", `--set=path=/c/{{"a/b"}}?to={{.email}}`},
		`which climbs out`:                                             {"--type=http", `--set=path=/c/{{.name}}`},
		`"url":"https://shop.example/x?y=1"`:                           {"--type=http", "--set=url={{.link}}"},
		`"url":"https://shop.example/x?y=1&n=7"`:                       {"--type=http", "--set=url={{raw .link}}&n={{.n}}"},
		`"body":{"a":"\"<b>a/../b?&\", 1","b":["<b>a/../b?&\", 1",7]}`: {"--type=http", `--set=body={"a": "\"{{.name}}", "b": [{{.name}}, {{if .n}}{{.n}}{{end}}]}`},
		`"template":"T","params":{"Code":"7"}`:                         {"--set=to=+12025550143", "--set=template=T", `--set=params.Code={{index . "n"}}`},
		`"payload":{"email":"li@example.com","link":`:                  {"--type=custom"},
	} {
		stdout, stderr := dry(t, row, args...)
		expect.Contains(t, stdout+stderr, want)
	}
}

func TestABatchIDComesFromTheIDElseTheRecipientElseTheCells(t *testing.T) {
	t.Parallel()
	id := func(input string, args ...string) string {
		stdout, stderr := dry(t, input, append([]string{"--batch=b"}, args...)...)
		_, rest, found := strings.Cut(stdout, `"id":"`)
		if !found {
			t.Fatal(stderr)
		}
		return strings.Split(rest, `"`)[0]
	}
	expect.Equal(t, "own id", id("id,to,body\n17,+12025550143,x"), "b:17")
	expect.Equal(t, "exported", id(`{"id": "b:17", "batch": "b", "payload": {"to": "+12025550143", "body": "x"}}`), "b:17")
	expect.Equal(t, "recipient", id("to,subject,text\nLi <LI@example.com>,a,a", "--type=email"), id("\n\nE-mail,subject,text,bcc\nli@example.com,b,b,o@example.com", "--type=email"))
	first := id("a,b\n1,2", "--type=http", "--set=path=/{{.a}}")
	expect.Equal(t, "cells", id("B;A\n2;1", "--type=http", "--set=path=/v2/{{.a}}"), first)
	expect.Equal(t, "other cells", id("a,b\n1,3", "--type=http", "--set=path=/{{.a}}") == first, false)
	expect.Equal(t, "other batch", id("a,b\n1,2", "--type=http", "--set=path=/{{.a}}", "--batch=c")[2:] == first[2:], false)
}
