//go:build real

package real

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
)

func TestASecondUserApprovesInABrowser(t *testing.T) {
	t.Parallel()
	r, shop := newRealm(t), harness.NewBackend(t, harness.JSON(`{"status":"refunded"}`))
	r.addUser(t, "ana", "support")
	r.addUser(t, "lee", "leads")
	cluster := harness.RunCluster(t, shop.Keys()+fmt.Sprintf(`
name: shop
endpoint: {public_url: %q, state: %s, auth: {sign_in: %s}}
tools:
  - {name: refund, http: {method: POST, url: /refund, body: "${args}"}}
  - {name: refund_all, steps: [{name: each, for_each: "${args.orders}", tool: {name: refund, arguments: "${item}"}}]}
filters:
  - approval: {tools: [refund], by: [{groups: leads}], message: "Refund ${args.amount} on order ${args.order}?"}
`, harness.OwnURL, harness.SharedState, r.signIn("claims: [email, groups]")))

	const one, all = `{"order":"1001","amount":60,"note":"<script>alert(1)</script>"}`, `{"orders":[{"order":"1002","amount":75},{"order":"1003","amount":90}]}`
	browser := newChromium(t)
	ana := browser.signIn(cluster.Client, "ana")
	link := regexp.MustCompile(`http://\S+`).FindString(ana.Call(t, "refund", one).Text())
	ana.Call(t, "refund_all", all).ExpectFailure(t, "/attache/approvals/")
	browser.open(link)
	browser.logIn("ana")
	browser.expect("Nobody approves their own call")
	browser.review("approval-own")
	cluster.Restart(t, 0)
	cluster.Restart(t, 1)

	lee := newChromium(t)
	lee.open(cluster.Origin() + "/attache/approvals")
	lee.logIn("lee")
	lee.expect("Refund 60 on order 1001?", "ana@", "<script>alert(1)</script>", "2 times")
	lee.review("approvals")
	lee.press("Approve")
	lee.expect("Approved")
	lee.review("approval-given")
	ana.Call(t, "refund", one).ExpectText(t, `{"status":"refunded"}`)

	lee.press("Approvals")
	lee.fill("textarea", "Ask finance first.")
	lee.press("Decline")
	ana.Call(t, "refund_all", all).ExpectFailure(t, "declined it: Ask finance first.")
	if sent, errors := shop.Received(), lee.consoleErrors(); len(sent) != 1 || len(errors) > 0 {
		t.Errorf("the shop got %v, and the browser's console %v", sent, errors)
	}
}
