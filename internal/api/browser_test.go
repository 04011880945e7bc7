package api

import (
	"context"
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/spillway-queue/spillway/internal/expect"
)

func TestAnOperatorInABrowser(t *testing.T) {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skipf("%s needs chromium", t.Name())
	}
	r := newRig(t, `{"rate": "100/s", "quotas": ["500/day"]}`, testTokens)
	r.work()
	r.want(202, "POST jobs", `{"id": "a/b {c}", "tenant": "<script>alert(1)</script>", "payload": "die"}`)
	r.want(200, "GET jobs/a%2Fb%20%7Bc%7D/result", "", `"state":"dead"`)
	expect.Contains(t, r.do("GET /", "").header.Get("Content-Security-Policy"), "default-src 'none'")

	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.NoSandbox, chromedp.WindowSize(1280, 1400), chromedp.WSURLReadTimeout(time.Minute))...)
	defer cancel()
	ctx, cancel = chromedp.NewContext(ctx)
	defer cancel()

	type step = chromedp.Action[chromedp.Void]
	do := func(steps ...step) {
		t.Helper()
		expect.OK(t, chromedp.Do(ctx, steps...))
	}
	click := func(selector string) step { return chromedp.Click(chromedp.CSS(selector)) }
	enter := func(form, text string) {
		t.Helper()
		input := chromedp.CSS(form + " input")
		do(chromedp.WaitVisible(input))
		_, err := chromedp.Run(ctx, chromedp.Evaluate[string](fmt.Sprintf(`document.querySelector(%q).value = %q`, input, text)))
		expect.OK(t, err)
		do(click(form + " button"))
	}
	holds := func(condition string) {
		t.Helper()
		expect.Eventually(t, condition, time.Minute, func() bool {
			yes, _ := chromedp.Run(ctx, chromedp.Evaluate[bool]("Boolean("+condition+")"))
			return yes
		})
	}
	see := func(selector, text string) {
		t.Helper()
		holds(fmt.Sprintf(`document.querySelector(%q)?.textContent.includes(%q)`, selector, text))
	}

	do(chromedp.Navigate(r.url))
	enter("#sign-in", "wrong")
	see("#notice", "not valid")
	enter("#sign-in", "admin")
	do(click(`.tile[href="#/q"]`))
	see("#limits", "1 of 500")

	enter("#rate", "ten/s")
	see("#notice", `rate: is "ten/s"`)
	enter("#rate", "20/s")
	see("#override-rate", "the config file's 100/s")
	enter("#quota-0", "900/day")
	see("#limits", "1 of 900")
	r.want(200, "GET ", "", `"live":{"quotas":[{"limit":"900/day"}],"rate":"20/s"}`)
	do(click("#undo-rate"))
	holds(`!document.querySelector("#override-rate") && document.querySelector("#rate input").value === "100/s"`)

	do(click("#pause"))
	see("h1", "Paused")
	see("#dead", "<script>alert(1)</script>")
	see("#dead", "<b>refused</b>")
	do(click("#dead .name"))
	see("#lookup", "dead")
	holds(`!document.body.textContent.includes('"die"')`)
	do(click("#show-payload"))
	see("#lookup pre", `"die"`)

	do(click("#dead .retry"))
	see("#lookup", "queue paused")
	see("#tenants", "<script>alert(1)</script>")
	holds(`!document.querySelector("body script, body b")`)
	do(click("#resume"))
	see("#lookup", "done")
	r.want(200, "GET ", "", `"done":1,"dead":0`)
}
