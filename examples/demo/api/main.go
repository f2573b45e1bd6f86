// Command api is a small REST API for trying attache: a shop's orders and customers, in memory.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"net/http"
	"slices"
	"sync"
	"time"
)

type order struct {
	ID         string  `json:"id"`
	CustomerID string  `json:"customer_id"`
	Status     string  `json:"status"`
	Total      float64 `json:"total"`
}

type shop struct {
	mu     sync.Mutex
	orders []order
}

var customers = map[string]string{"c1": "Acme Ltd", "c2": "Globex"}

func main() {
	listen := flag.String("listen", "127.0.0.1:8081", "address to listen on")
	flag.Parse()

	s := &shop{orders: []order{{"1001", "c1", "paid", 42.5}, {"1002", "c2", "paid", 18}, {"1003", "c1", "refunded", 7.25}}}
	http.Handle("GET /orders", s.serve(s.listOrders))
	http.Handle("GET /orders/{id}", s.serve(s.getOrder))
	http.Handle("POST /orders/{id}/refund", s.serve(s.refundOrder))
	http.Handle("GET /customers/{id}", s.serve(getCustomer))
	http.Handle("POST /fraud-check", s.serve(checkFraud))
	log.Fatal((&http.Server{Addr: *listen, ReadHeaderTimeout: 10 * time.Second}).ListenAndServe())
}

func (s *shop) serve(answer func(*http.Request) (status int, body any)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		status, body := answer(r)
		s.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		if err := json.NewEncoder(w).Encode(body); err != nil {
			log.Print(err)
		}
	}
}

func (s *shop) listOrders(r *http.Request) (int, any) {
	status := r.URL.Query().Get("status")
	return http.StatusOK, slices.DeleteFunc(slices.Clone(s.orders), func(o order) bool { return status != "" && o.Status != status })
}

func (s *shop) getOrder(r *http.Request) (int, any) {
	if found := s.find(r); found != nil {
		return http.StatusOK, *found
	}
	return http.StatusNotFound, problem("no such order")
}

func (s *shop) refundOrder(r *http.Request) (int, any) {
	found := s.find(r)
	switch {
	case found == nil:
		return http.StatusNotFound, problem("no such order")
	case found.Status != "paid":
		return http.StatusConflict, problem("the order is already refunded")
	}
	found.Status = "refunded"
	return http.StatusOK, *found
}

func (s *shop) find(r *http.Request) *order {
	if at := slices.IndexFunc(s.orders, func(o order) bool { return o.ID == r.PathValue("id") }); at >= 0 {
		return &s.orders[at]
	}
	return nil
}

func getCustomer(r *http.Request) (int, any) {
	if name, ok := customers[r.PathValue("id")]; ok {
		return http.StatusOK, map[string]string{"id": r.PathValue("id"), "name": name}
	}
	return http.StatusNotFound, problem("no such customer")
}

// checkFraud answers a webhook filter.
func checkFraud(r *http.Request) (int, any) {
	var call struct{ Arguments struct{ ID string } }
	if json.NewDecoder(r.Body).Decode(&call) != nil {
		return http.StatusBadRequest, problem("expected JSON")
	}
	if call.Arguments.ID == "1002" {
		return http.StatusOK, map[string]any{"allow": false, "reason": "this order is under review"}
	}
	return http.StatusOK, map[string]any{"allow": true}
}

func problem(message string) any { return map[string]string{"error": message} }
