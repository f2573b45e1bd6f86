//go:build real

package real

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/integration/harness"
)

// giteaValue is what to give for a parameter, where the operation's path matches.
type giteaValue struct{ parameter, path, text string }

// seedGitea makes one of most things that Gitea keeps, and returns the values that name them. The first that matches applies.
func seedGitea(t *testing.T, g *harness.Gitea) []giteaValue {
	const repo = "/repos/guild/shop"
	const hook = `{"type":"gitea","active":false,"config":{"content_type":"json","url":"http://127.0.0.1:1/"}}`
	g.AddUser(t, "visitor")
	made := map[string]gjson.Result{}
	for _, step := range [][2]string{
		{"POST /orgs", `{"username":"guild"}`},
		{"POST /orgs/guild/repos", `{"name":"shop","auto_init":true,"default_branch":"main","license":"MIT"}`},
		{"PUT /orgs/guild/public_members/keeper"},
		{"POST /orgs/guild/labels", `{"name":"shared","color":"#00aabb"}`},
		{"POST /orgs/guild/hooks", hook},
		{"POST /orgs/guild/actions/variables/COLOUR", `{"value":"blue"}`},
		{"POST /user/actions/variables/COLOUR", `{"value":"blue"}`},
		{"POST /user/hooks", hook},
		{"POST /admin/hooks", hook},
		{"POST /user/keys", sshKey("mine")},
		{"POST /user/applications/oauth2", `{"name":"app","redirect_uris":["http://127.0.0.1:1/"]}`},
		{"PUT /user/following/visitor"},
		{"PUT /user/starred/guild/shop"},
		{"PUT " + repo + "/subscription"},
		{"PUT " + repo + "/topics/tools"},
		{"PUT " + repo + "/collaborators/visitor", `{}`},
		{"POST " + repo + "/actions/variables/COLOUR", `{"value":"blue"}`},
		{"POST " + repo + "/hooks", hook},
		{"POST " + repo + "/keys", sshKey("deploy")},
		{"POST " + repo + "/labels", `{"name":"bug","color":"#ee0701"}`},
		{"POST " + repo + "/milestones", `{"title":"First"}`},
		{"POST " + repo + "/contents/.editorconfig", fileOf("[*]\nindent_style = tab\n", "")},
		{"POST " + repo + "/contents/.gitea/workflows/check.yml", fileOf("on: push\njobs: {check: {runs-on: none, steps: [{run: 'true'}]}}\n", "")},
		{"POST " + repo + "/contents/docs/read%20me.txt", fileOf("Café\n", "")},
		{"POST " + repo + "/contents/more.txt", fileOf("More\n", "topic")},
		{"POST " + repo + "/branch_protections", `{"rule_name":"stable"}`},
		{"POST " + repo + "/tag_protections", `{"name_pattern":"stable-*","whitelist_usernames":["keeper"]}`},
		{"POST " + repo + "/tags", `{"tag_name":"v1","target":"main","message":"Annotated"}`},
		{"POST " + repo + "/releases", `{"tag_name":"v1","name":"One"}`},
		{"POST " + repo + "/releases/1/assets?name=notes.txt", "Notes"},
		{"POST " + repo + "/statuses/main", `{"state":"success","context":"check"}`},
		{"POST " + repo + "/wiki/new", `{"title":"Home","content_base64":"aGk="}`},
		{"POST " + repo + "/issues", `{"title":"Broken","labels":[1,2],"milestone":1,"assignees":["keeper"]}`},
		{"POST " + repo + "/issues/1/comments", `{"body":"Indeed"}`},
		{"POST " + repo + "/issues/1/reactions", `{"content":"+1"}`},
		{"POST " + repo + "/issues/1/times", `{"time":60}`},
		{"POST " + repo + "/pulls", `{"title":"More","head":"topic","base":"main"}`},
		{"POST " + repo + "/pulls/2/reviews", `{"event":"COMMENT","body":"Fine","comments":[{"path":"more.txt","new_position":1,"body":"Here"}]}`},
	} {
		method, path, _ := strings.Cut(step[0], " ")
		made[strings.TrimPrefix(path, repo)] = gjson.ParseBytes(g.Seed(t, method, path, step[1]).Body)
	}
	id := func(path string) string { return made[path].Get("id").Raw }
	file := made["/contents/docs/read%20me.txt"]
	return []giteaValue{
		{"owner", "", "guild"}, {"org", "", "guild"}, {"repo", "", "shop"}, {"team", "", "Owners"},
		{"username", "^/user/following", "visitor"}, {"username", "", harness.GiteaAdmin}, {"user", "", harness.GiteaAdmin}, {"collaborator", "", "visitor"}, {"target", "", "visitor"},
		{"name", "gitignore", "Go"}, {"name", "label", "Default"}, {"name", "licenses", "MIT"}, {"name", "branch_protections", "stable"},
		{"id", "^/admin/hooks", id("/admin/hooks")}, {"id", "^/user/hooks", id("/user/hooks")}, {"id", "^/repos.*/hooks", id("/hooks")},
		{"id", "^/repos.*/keys", id("/keys")}, {"id", "^/repos.*/labels", id("/labels")}, {"id", "issues/comments", id("/issues/1/comments")},
		{"id", "oauth2", id("/user/applications/oauth2")},
		{"index", "/pulls/", "2"}, {"base", "", "main"}, {"head", "", "topic"}, {"basehead", "", "main...topic"}, {"diffType", "", "diff"},
		{"sha", "blobs", file.Get("content.sha").Str}, {"sha", "git/tags", made["/tags"].Get("id").Str}, {"sha", "", file.Get("commit.sha").Str},
		{"ref", "git/refs", "heads/main"}, {"ref", "", "main"}, {"branch", "", "main"}, {"tag", "", "v1"}, {"archive", "", "main.zip"},
		{"filepath", "editorconfig", "more.txt"}, {"filepath", "", "docs/read me.txt"}, {"body", "", `{"files":["docs/read me.txt"]}`}, {"pageName", "", "Home"},
		{"variablename", "", "COLOUR"}, {"workflow_id", "", "check.yml"}, {"q", "", "tools"}, {"limit", "", "20"},
	}
}

func fileOf(content, newBranch string) string {
	return fmt.Sprintf(`{"content":%q,"new_branch":%q}`, base64.StdEncoding.EncodeToString([]byte(content)), newBranch)
}

// sshKey returns a request to add a new public key, which is in the wire format of RFC 8709.
func sshKey(title string) string {
	public, _, _ := ed25519.GenerateKey(nil) // the system's randomness does not fail
	wire := append([]byte("\x00\x00\x00\x0bssh-ed25519\x00\x00\x00\x20"), public...)
	return fmt.Sprintf(`{"title":%q,"key":"ssh-ed25519 %s"}`, title, base64.StdEncoding.EncodeToString(wire))
}
