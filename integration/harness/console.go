package harness

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

const (
	// ShopKey is the secret that a ConsoleShop sends upstream.
	ShopKey = "a-key-of-the-shops-own"
	// Markup is a stranger's text, which must stay text.
	Markup = "<img src=x onerror=alert(1)>"
)

// ConsoleShop is a gateway with something to show on each page of its console. Its users are
// ana, of support, and olu, who is an operator and approves refunds.
type ConsoleShop struct {
	*Gateway
	Backend  *Backend
	Provider *Provider
}

// RunConsoleShop serves the shop until the test ends.
func RunConsoleShop(t testing.TB) *ConsoleShop {
	t.Helper()
	var lookups atomic.Int64
	s := &ConsoleShop{Provider: NewProvider(t), Backend: NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case strings.HasPrefix(path, "/customers/") && lookups.Add(1) == 1, path == "/stock":
			http.Error(w, "closed to "+r.Header.Get("x-api-key")+" "+Markup, http.StatusServiceUnavailable)
		case strings.HasPrefix(path, "/customers/"):
			JSON(`{"name":"Ada","card":"4111-kept-from-callers"}`)(w, r)
		default:
			JSON(`{"id":"1001","status":"paid","total":60,"customer_id":"7"}`)(w, r)
		}
	})}
	s.Provider.Set("ana", User{Claims: Claims{"email": "ana@example.com", "role": "support"}})
	s.Provider.Set("olu", User{Claims: Claims{"email": "olu@example.com", "role": "ops"}})
	setup := Public(t, fmt.Sprintf(consoleShop, s.Backend.Host, OwnURL, StateKey, s.Provider.SignIn("claims: [email, role]"), Markup))
	setup.Env = []string{"SHOP_KEY=" + ShopKey}
	s.Gateway = setup.Run(t)
	return s
}

// Page returns the URL of one of the console's pages.
func (c Client) Page(name string) string { return c.Origin() + "/attache/" + name }

const consoleShop = `
name: shop
instructions: Look an order up before you refund it.
egress: {hosts: [%[1]q], allow_private: true}
defaults: {base_url: "http://%[1]s", headers: {x-api-key: "${env.SHOP_KEY}"}}
endpoint:
  public_url: %[2]q
  state: {key: %[3]s}
  auth: {sign_in: %[4]s}
  audit: {file: audit.ndjson}
  console: {operators: [{role: ops}]}
  toolsets: {orders: {only: ["*order*"]}}
tools:
  - name: get_order
    description: Get one order, with the name of its customer.
    annotations: {readOnlyHint: true}
    input_schema: {type: object, required: [id], properties: {id: {type: string, description: "The order's id, such as 1001."}}}
    steps:
      - {name: order, http: {url: "/orders/${args.id}"}}
      - {name: customer, http: {url: "/customers/${steps.order.body.customer_id}", retry: {max_attempts: 2, retry_on: [503]}}}
      - {name: dispute, depends_on: [order, customer], condition: "steps.order.body.status == 'refunded'", http: {url: /disputes}}
    response: {template: {id: "${steps.order.body.id}", total: "${steps.order.body.total}", customer: "${steps.customer.body.name}"}}
  - name: refund_order
    description: Refund a paid order, in full or in part.
    annotations: {destructiveHint: true}
    input_schema:
      type: object
      required: [id, amount]
      properties:
        id: {type: string, description: "The order's id."}
        amount: {type: number, maximum: 500, description: In euros.}
        reason: {type: string, enum: [damaged, late, other]}
        notify: {type: boolean, default: true, description: Whether to tell the customer.}
        lines: {type: array, items: {type: string}, description: The SKUs to take back.}
    http: {method: POST, url: "/orders/${args.id}/refund", body: "${args}"}
  - {name: check_stock, description: "Count what is left. %[5]s", annotations: {readOnlyHint: true}, http: {url: /stock}}
  - name: fetch_image
    description: Fetch a product's picture.
    input_schema: {type: object, properties: {url: {type: string}}}
    http: {url: "${args.url}"}
resources: [{name: returns, uri: "shop://returns", description: The policy on returns., static: Thirty days.}]
prompts: [{name: apologise, description: Write to a customer whose order is late., messages: [{role: user, text: Say sorry.}]}]
mounts:
  - prefix: tracker
    egress: {hosts: [%[1]q], allow_private: true}
    credentials: {account: {ask: Your API key}}
    tools: [{name: list_tickets, description: List your open tickets., http: {url: "http://%[1]s/tickets"}}]
filters:
  - rbac: {name: staff, rules: [{principals: {role: ops}, allow: "*"}, {principals: {role: support}, allow: "*", deny: fetch_image}]}
  - policy: {name: own-orders, tools: [get_order], cel: "args.id != '0'"}
  - approval: {tools: [refund_order], by: [{role: ops}], message: "Refund ${args.amount} on order ${args.id}?"}
`
