//go:build real

package tokens

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
)

// The repository acme/shop has so many issues, and then so many pull requests.
const issueCount, pullCount = 120, 8

var (
	// The last of the people is a collaborator from outside the organization.
	people = []string{"ada", "bo", "cy", "dee"}
	labels = []string{"bug", "feature", "question"}
	areas  = []string{"Checkout", "Search", "The cart", "Sign-in", "The order history", "Invoice export", "The catalog"}
	faults = []string{"is slow on a phone", "shows the wrong total", "loses its filters", "times out at night", "needs a clearer message"}
)

// issue is what the seed makes of a number. The tasks work out their right answers from it.
type issue struct {
	number                 int
	title, label, assignee string
	milestone, comments    int
	open                   bool
}

func issues() (all []issue) {
	for n := 1; n <= issueCount; n++ {
		made := issue{
			number: n, title: areas[n%len(areas)] + " " + faults[n%len(faults)], label: labels[n%len(labels)],
			assignee: people[n%7%len(people)], milestone: n%2 + 1, open: n%10 != 0,
		}
		if n%4 != 0 && n%7 < 3 {
			made.comments = n%2 + 1
		}
		all = append(all, made)
	}
	return all
}

func commenter(issue, comment int) string { return people[(issue+comment)%len(people)] }

func fileOfPull(pull int) string {
	return fmt.Sprintf("%s/change%d.txt", []string{"docs", "src", "src"}[pull%3], pull)
}

func seed(t *testing.T, g *harness.Gitea) {
	const shop = "/repos/acme/shop"
	post := func(path, format string, args ...any) { g.Seed(t, http.MethodPost, path, fmt.Sprintf(format, args...)) }
	post("/orgs", `{"username":"acme"}`)
	for _, name := range []string{"shop", "billing", "website", "mobile", "infra", "handbook"} {
		post("/orgs/acme/repos", `{"name":%q,"description":"The %[1]s of Acme.","auto_init":true,"default_branch":"trunk","private":%t}`,
			name, name == "billing" || name == "infra")
	}
	for i, name := range people {
		post("/admin/users", `{"username":%q,"email":"%[1]s@example.com","password":%q,"must_change_password":false}`, name, harness.GiteaPassword)
		if i < len(people)-1 {
			g.Seed(t, http.MethodPut, "/teams/1/members/"+name, "")
		} else {
			g.Seed(t, http.MethodPut, shop+"/collaborators/"+name, `{"permission":"write"}`)
		}
	}
	for _, repo := range []string{shop, "/repos/acme/billing"} {
		for _, name := range labels {
			post(repo+"/labels", `{"name":%q,"color":"#00aabb"}`, name)
		}
	}
	for _, version := range []string{"1.0", "2.0"} {
		post(shop+"/milestones", `{"title":%q}`, version)
	}
	for _, tag := range []string{"v0.8.0", "v0.9.0"} {
		post(shop+"/releases", `{"tag_name":%q,"name":%[1]q,"body":"Fixes to checkout and search."}`, tag)
	}
	for _, i := range issues() {
		body := fmt.Sprintf("%s. A customer told us on the phone, and it happens on staging too.", i.title)
		post(shop+"/issues", `{"title":%q,"body":%q,"labels":[%d],"milestone":%d,"assignees":[%q],"closed":%t}`,
			i.title, body, i.number%len(labels)+1, i.milestone, i.assignee, !i.open)
		for c := range i.comments {
			post(fmt.Sprintf("%s/issues/%d/comments?sudo=%s", shop, i.number, commenter(i.number, c)), `{"body":"I can reproduce this, and will look at it this week."}`)
		}
	}
	for pull := issueCount + 1; pull <= issueCount+pullCount; pull++ {
		content := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("A line.\n", 3)))
		post(shop+"/contents/"+fileOfPull(pull), `{"content":%q,"new_branch":"change%d"}`, content, pull)
		post(shop+"/pulls", `{"title":"Change %d","head":"change%[1]d","base":"trunk"}`, pull)
	}
}
