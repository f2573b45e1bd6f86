package integration

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

const approvalsFile = `
name: shop
egress: {hosts: [%[1]q], allow_private: true, requests: declared}
defaults: {base_url: "http://%[1]s"}
endpoint:
  public_url: %[2]s
  state: %[3]s
  audit: {file: audit.jsonl, claims: [email]}
  auth: {sign_in: %[4]s, tokens: {token: a-static-token, sub: robot}}
  toolsets: {code: {discovery: code}}
  limits: {script_time: 20s}
tools:
  - {name: refund, http: {method: POST, url: /refund, body: "${args}"}}
  - {name: close, static: closed}
filters:
  - approval: {tools: [refund], when: "args.amount > 50", by: [{role: lead}], within: 4h, notify: {http: {url: "http://%[1]s/chat"}}}
  - approval: {tools: [close]}
`

var approvalLink = regexp.MustCompile(`http://\S+/attache/approvals/[\w-]+`)

type approvalsRig struct {
	*harness.Cluster
	shop *harness.Backend
	// Ana and Lee are both leads.
	ana, lee, sam accountUser
}

func askApproval(t *testing.T, client harness.Client, tool, args string) (link string) {
	t.Helper()
	reply := client.Call(t, tool, args)
	reply.ExpectFailure(t, "approval, and has not run")
	return approvalLink.FindString(reply.Text())
}

// approvalsAPI lists what waits, or reads the approval of a link, or with a body decides it.
func approvalsAPI(t *testing.T, client harness.Client, link, body string) harness.Reply {
	method, address := http.MethodGet, client.Origin()+"/attache/api/approvals"
	if link != "" {
		address += "/" + path.Base(link)
	}
	if body != "" {
		method = http.MethodPost
	}
	request, _ := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body))
	reply, err := client.With("Content-Type", "application/json").Try(request)
	if err != nil {
		t.Error(err)
	}
	return reply
}

const approveBody = `{"decision": "approve"}`

func (r approvalsRig) expectSent(t *testing.T, part string, want int) {
	t.Helper()
	if got := slices.DeleteFunc(r.shop.Received(), func(sent harness.Received) bool { return !strings.Contains(sent.Body, part) }); len(got) != want {
		t.Errorf("%d requests had %s, want %d", len(got), part, want)
	}
}

func TestApprovalsOnTwoReplicas(t *testing.T) {
	t.Parallel()
	provider, r := harness.NewProvider(t), approvalsRig{shop: harness.NewBackend(t, harness.JSON(`{"ok":true}`))}
	r.Cluster = harness.RunCluster(t, fmt.Sprintf(approvalsFile, r.shop.Host, harness.OwnURL, harness.SharedState, provider.SignIn("claims: [email, role]")))
	user := func(name, role string) accountUser {
		provider.Set(name, harness.User{Claims: harness.Claims{"email": name + "@example.com", "role": role}})
		browser := harness.NewBrowser(t, name)
		return accountUser{r.SignIn(t, browser), browser}
	}
	r.ana, r.lee, r.sam = user("ana", "lead"), user("lee", "lead"), user("sam", "support")

	r.inBrowser(t) // no subtest, whose end would stop the replicas that it restarts
	t.Run("through the API, in a race", r.racing)
	t.Run("the caller's own", r.own)
	t.Run("clients that wait", r.waiting)
	t.Run("inside run_code", r.inCode)
	t.Run("one caller's long calls", r.long)

	var records []gjson.Result
	for _, replica := range r.Replicas {
		for line := range strings.Lines(contentOf(t, filepath.Join(replica.Dir, "audit.jsonl"))) {
			records = append(records, gjson.Parse(line))
		}
	}
	for _, want := range []string{`["allow","ana","lee@example.com"]`, `["deny","ana","lee@example.com"]`, `["allow","lee","lee@example.com"]`, `["allow","sam","sam@example.com"]`} {
		if !slices.ContainsFunc(records, func(record gjson.Result) bool {
			return record.Get("[verdict,caller.sub,deciders.0.claims.email]").Raw == want
		}) {
			t.Errorf("no audit record has the verdict, caller and decider %s", want)
		}
	}
}

func (r approvalsRig) inBrowser(t *testing.T) {
	const args = `{"amount":60,"note":"<b>\u202e"}`
	link := askApproval(t, r.ana.In(t, harness.Legacy), "refund", args)
	r.Restart(t, 0)
	r.Restart(t, 1)
	if again := askApproval(t, r.ana.Client, "refund", args); again != link {
		t.Errorf("the link became %s, from %s", again, link)
	}
	r.expectSent(t, link, 1)

	own := r.ana.Get(link)
	harness.ExpectContains(t, own.Text(), "Waiting for someone else")
	for what, page := range map[string]harness.Page{
		"the caller's approval":  r.ana.Press(own, "Withdraw", url.Values{"decision": {"approve"}}),
		"a stranger's look":      r.sam.Get(link),
		"a form from other page": r.lee.Browser.Post(link, url.Values{"decision": {"approve"}}),
	} {
		if page.Status != http.StatusForbidden {
			t.Errorf("%s got HTTP %d", what, page.Status)
		}
	}
	harness.ExpectContains(t, r.sam.Get(r.Origin()+"/attache/approvals").Text(), "No call is waiting")
	list := r.lee.Get(r.Origin() + "/attache/approvals")
	harness.ExpectContains(t, list.Text(), "ana@example.com", "refund", `"amount": 60`, `<b>\u202e`)
	harness.ExpectContains(t, r.lee.Press(list, "Approve", nil).Text(), "Approved")
	r.ana.Call(t, "refund", args).ExpectText(t, `{"ok":true}`)

	r.lee.Press(r.lee.Get(askApproval(t, r.ana.Client, "refund", args)), "Decline", url.Values{"reason": {"once is enough"}})
	r.ana.Call(t, "refund", args).ExpectFailure(t, "lee@example.com declined it: once is enough")
	r.expectSent(t, `"amount":60`, 1)
}

func (r approvalsRig) racing(t *testing.T) {
	const args = `{"amount":61}`
	link := askApproval(t, r.ana.Client, "refund", args)
	for _, test := range []struct {
		client     harness.Client
		link, body string
		status     int
	}{
		{r.Client, link, approveBody, http.StatusUnauthorized},
		{r.ana.Client, link, approveBody, http.StatusForbidden},
		{r.sam.Client, link, approveBody, http.StatusForbidden},
		{r.lee.Client, link + "x", approveBody, http.StatusNotFound},
		{r.lee.Client, link, `{"decision": "yes"}`, http.StatusBadRequest},
		{r.lee.Client, link, `approve`, http.StatusBadRequest},
	} {
		if reply := approvalsAPI(t, test.client, test.link, test.body); reply.Status != test.status {
			t.Errorf("got %s, want HTTP %d", reply, test.status)
		}
	}
	if got := approvalsAPI(t, r.ana.Client, "", "").Get("approvals"); got != "[]" {
		t.Errorf("the caller is listed %s", got)
	}
	harness.ExpectContains(t, approvalsAPI(t, r.lee.Client, "", "").Get("approvals"), `"id":"`+path.Base(link)+`"`, args, `"sub":"ana"`)

	var racers sync.WaitGroup
	statuses := make([]int, 8)
	for i := range statuses {
		racers.Go(func() { statuses[i] = approvalsAPI(t, r.lee.Client, link, approveBody).Status })
	}
	racers.Wait()
	slices.Sort(statuses)
	if statuses[0] != http.StatusOK || statuses[1] != http.StatusConflict {
		t.Errorf("racing approvals got %v", statuses)
	}
	for range 8 {
		racers.Go(func() { _, _ = r.ana.Converse(t.Context(), "1", `{"name":"refund","arguments":`+args+`}`, "") })
	}
	racers.Wait()
	r.expectSent(t, args, 1)
}

func (r approvalsRig) own(t *testing.T) {
	deep := askApproval(t, r.sam.Client, "close", `{"a":`+strings.Repeat("[", 100)+strings.Repeat("1,", 20000)+"1"+strings.Repeat("]", 100)+`}`)
	if size := len(r.sam.Get(deep).HTML); size > 100<<10 {
		t.Errorf("nested lists made a page of %d bytes", size)
	}
	r.As("a-static-token").Call(t, "close", "").ExpectFailure(t, "does not support elicitation")
	link := askApproval(t, r.sam.Client, "close", "")
	for _, client := range []harness.Client{r.sam.Client, r.lee.Client} {
		if reply := approvalsAPI(t, client, link, approveBody); reply.Status != http.StatusForbidden {
			t.Errorf("a token got %s", reply)
		}
	}
	if page := r.lee.Get(link); page.Status != http.StatusForbidden {
		t.Errorf("a lead got HTTP %d", page.Status)
	}
	r.sam.Press(r.sam.Get(link), "Approve", nil)
	r.sam.Call(t, "close", "").ExpectText(t, "closed")

	r.ana.Press(r.ana.Get(askApproval(t, r.ana.Client, "refund", `{"amount":79}`)), "Withdraw", nil)
	r.ana.Call(t, "refund", `{"amount":79}`).ExpectFailure(t, "ana@example.com declined it")
}

func (r approvalsRig) waiting(t *testing.T) {
	for i, era := range harness.Eras {
		var approvers sync.WaitGroup
		session := r.sam.Connect(t, era, &sdk.ClientOptions{
			Capabilities: &sdk.ClientCapabilities{Elicitation: &sdk.ElicitationCapabilities{URL: &sdk.URLElicitationCapabilities{}}},
			ElicitationHandler: func(_ context.Context, asked *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
				approvers.Go(func() { approvalsAPI(t, r.lee.Client, asked.Params.URL, approveBody) })
				return &sdk.ElicitResult{Action: "accept"}, nil
			},
		})
		result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "refund", Arguments: map[string]any{"amount": 70 + i}})
		approvers.Wait()
		if err != nil || result.IsError {
			t.Errorf("%s: %+v, %v", era, result, err)
		}
		r.expectSent(t, fmt.Sprintf(`"amount":%d`, 70+i), 1)
	}

	client := r.sam.Client
	client.Capabilities = `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	id := client.Call(t, "refund", `{"amount":80}`).Get("result", "taskId")
	await := func(want string) (task string) {
		testtool.Eventually(t, "the task has "+want, func() bool {
			task = client.Request(t, "tasks/get", `{"taskId":`+id+`}`).Get("result")
			return strings.Contains(task, want)
		})
		return task
	}
	approvalsAPI(t, r.lee.Client, approvalLink.FindString(await("/attache/approvals/")), approveBody)
	await(`"completed"`)
	r.expectSent(t, `"amount":80`, 1)
}

func (r approvalsRig) inCode(t *testing.T) {
	const code = `{"code":"await tools.refund({amount: 9}); await tools.refund({amount: 91, key: Math.random()}); await tools.refund({amount: 92}); return 'all done'"}`
	client := r.sam.Client
	client.URL += "/code"
	for range 2 {
		approvalsAPI(t, r.lee.Client, askApproval(t, client, "run_code", code), approveBody)
	}
	client.Call(t, "run_code", code).ExpectText(t, "all done")
	r.expectSent(t, `"amount":9`, 3)
}

func (r approvalsRig) long(t *testing.T) {
	nested := strings.Repeat("[", 100) + strings.Repeat("0,", 500) + `"the end"` + strings.Repeat("]", 100) // long once it is indented
	askApproval(t, r.sam.Client, "refund", `{"amount":80,"note":`+nested+`}`)
	link := askApproval(t, r.sam.Client, "refund", `{"amount":81,"note":"`+strings.Repeat("<", 250<<10)+`the end"}`)
	askApproval(t, r.ana.Client, "refund", `{"amount":82}`)

	page, listed := r.lee.Get(r.Origin()+"/attache/approvals"), approvalsAPI(t, r.lee.Client, "", "")
	if len(page.HTML) > 20<<10 || len(listed.Body) > 20<<10 {
		t.Fatalf("the page has %d bytes, and the API's list %d", len(page.HTML), len(listed.Body))
	}
	harness.ExpectContains(t, page.HTML, `href="`+link+`"`)
	harness.ExpectContains(t, page.Text(), `"amount": 82`)
	if strings.Contains(page.HTML, "reason-"+path.Base(link)) {
		t.Error("a call can be decided where its arguments are not shown")
	}
	harness.ExpectContains(t, string(listed.Body), `"abridged":true`, `{"amount":82}`)
	harness.ExpectContains(t, r.lee.Get(link).Text(), "the end", "Approve")
	harness.ExpectContains(t, string(approvalsAPI(t, r.lee.Client, link, "").Body), "the end")
	if status := approvalsAPI(t, r.sam.Client, link, "").Status; status != http.StatusForbidden {
		t.Errorf("a token that may not decide read it, with HTTP %d", status)
	}
}

func TestApprovalsWithoutSignIn(t *testing.T) {
	t.Parallel()
	g := harness.RunPublic(t, `
endpoint:
  public_url: `+harness.OwnURL+`
  auth: {tokens: [{token: the-token-of-ana, sub: ana}, {token: the-token-of-lee, sub: lee, claims: {role: lead}}]}
mounts: [{prefix: shop, tools: [{name: refund, static: done}], filters: [approval: {by: [{role: lead}]}]}]`)
	ana := g.As("the-token-of-ana")
	link := askApproval(t, ana, "shop_refund", "")
	_, page := harness.Get(t, link)
	harness.ExpectContains(t, page, "POST /attache/api/approvals/"+path.Base(link))
	approvalsAPI(t, g.As("the-token-of-lee"), link, approveBody)
	ana.Call(t, "shop_refund", "").ExpectText(t, "done")

	for approver, want := range map[string]string{
		`{"sub":"lee","role":"lead"}`: "done", `{"sub":"ana","role":"lead"}`: "nobody approves their own call", `{"sub":"sam"}`: "by does not name",
	} {
		out := harness.Attache(t, g.Dir, "call", harness.ToolFile, "shop_refund", "--as", `{"sub":"ana"}`, "--approver", approver)
		harness.ExpectContains(t, out.Stdout+out.Stderr, want)
	}
	dir := harness.Files{harness.ToolFile: "tools: [{name: a, description: A., static: 1}]\nfilters: [approval: {}]"}.Write(t)
	harness.ExpectContains(t, harness.Attache(t, dir, "check", harness.ToolFile).Stderr, "callers approve their own calls", "`by:")
}
