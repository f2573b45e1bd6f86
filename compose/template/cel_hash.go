package template

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

const (
	fnSHA256 = "sha256"
	fnHMAC   = "hmac_sha256"
)

// hashFunctions take strings or bytes, and return lower-case hex. hex.decode turns that into bytes,
// for a signature in base64 or a key for the next hash.
func hashFunctions() []cel.EnvOption {
	var hash, sign []cel.FunctionOpt
	inputs := []*cel.Type{cel.StringType, cel.BytesType}
	for _, first := range inputs {
		hash = append(hash, cel.Overload(fnSHA256+"_"+first.String(), []*cel.Type{first}, cel.StringType, cel.UnaryBinding(hashSHA256)))
		for _, second := range inputs {
			sign = append(sign, cel.Overload(fnHMAC+"_"+first.String()+"_"+second.String(), []*cel.Type{first, second}, cel.StringType, cel.BinaryBinding(signHMAC)))
		}
	}
	return []cel.EnvOption{
		cel.Function(fnSHA256, hash...), cel.Function(fnHMAC, sign...),
		cel.Function("hex.decode", cel.Overload("hex_decode", []*cel.Type{cel.StringType}, cel.BytesType, cel.UnaryBinding(decodeHex))),
	}
}

func bytesOf(value ref.Val) []byte {
	data, _ := value.ConvertToType(types.BytesType).(types.Bytes) // the overloads admit nothing else
	return data
}

func hashSHA256(data ref.Val) ref.Val {
	sum := sha256.Sum256(bytesOf(data))
	return types.String(hex.EncodeToString(sum[:]))
}

func signHMAC(key, message ref.Val) ref.Val {
	mac := hmac.New(sha256.New, bytesOf(key))
	mac.Write(bytesOf(message))
	return types.String(hex.EncodeToString(mac.Sum(nil)))
}

func decodeHex(text ref.Val) ref.Val {
	data, err := hex.AppendDecode(nil, bytesOf(text))
	if err != nil {
		return types.NewErr("hex.decode: expected pairs of hex digits") // the library's error quotes the text, which may be a key
	}
	return types.Bytes(data)
}

// insertKeys replaces each env.NAME in the key of an hmac_sha256 with that variable's value. Only
// there may an expression read one, since only there does the secret not show in its result.
func (c *compiler) insertKeys(tree *ast.AST) {
	insert := ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() == ast.SelectKind && e.AsSelect().Operand().AsIdent() == "env" {
			value := c.env.Tree.Getenv(e.AsSelect().FieldName(), c.pos)
			e.SetKindCase(ast.NewExprFactory().NewLiteral(0, types.String(value)))
		}
	})
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if call := e.AsCall(); call.FunctionName() == fnHMAC && len(call.Args()) == 2 {
			ast.PostOrderVisit(call.Args()[0], insert)
		}
	}))
}
