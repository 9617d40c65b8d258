COMPOSE ?= docker compose
# LOCAL=1 uses the images from `make base-images` in place of published ones.
ifdef LOCAL
include deploy/base-images/local.env
export $(shell sed -n 's/=.*//p' deploy/base-images/local.env)
endif
export COMPOSE

PROGRAMS := breakwater gateway workload sandbox tax-service joke-service target-finder \
	target-router account-service bank-rates fund-transfer
ARCHIVE = breakwater-$(shell rustc --print host-tuple)
WITH = $(COMPOSE) -f docker-compose.yml -f deploy/compose/$(1).yml
UP := up --detach --wait --remove-orphans
DRILL_SECONDS ?= 300
DRILL_SEED ?= 1

.DEFAULT_GOAL := help
.PHONY: help test coverage install dist base-images images up up-live up-replicas deps down clean \
	compose-test bench drill

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-14s%s\n", $$1, $$2}' Makefile

test: ## Run the tests that need nothing but Rust
	cargo test

coverage: ## Write target/llvm-cov/html (needs cargo-llvm-cov)
	cargo llvm-cov --workspace --exclude bench --html

install: ## Install breakwater, gateway and workload with cargo
	for crate in deploy/local gateway workload; do cargo install --locked --path $$crate || exit; done

dist: ## Pack every program into dist/
	cargo build --release --locked
	rm -rf dist/$(ARCHIVE) && mkdir -p dist/$(ARCHIVE)
	cp $(addprefix target/release/,$(PROGRAMS)) README.md LICENSE-* dist/$(ARCHIVE)
	cp -r docs dist/$(ARCHIVE)
	tar -C dist -czf dist/$(ARCHIVE).tar.gz $(ARCHIVE)

base-images: ## Build stand-ins for the published base images (root, debootstrap)
	deploy/base-images/build.sh

images: ## Build an image for each program
	@# One first: without BuildKit, images built together would each compile the workspace.
	$(COMPOSE) build gateway
	$(COMPOSE) --profile workload build

up: images ## Start the stack in containers, and wait until it is healthy
	$(COMPOSE) $(UP)

up-live: images ## The same, with the public name, joke and httpbin APIs
	set -a && . deploy/live.env && $(COMPOSE) $(UP)

up-replicas: images ## Two replicas of each service, behind gateways on 8080 and 8180
	$(call WITH,replicas) $(UP)

deps: ## Start only Redis, PostgreSQL, ClickHouse, Prometheus and Grafana
	$(call WITH,deps) $(UP) redis postgres clickhouse prometheus grafana

down: ## Stop the containers, and keep their data
	$(COMPOSE) --profile workload down --remove-orphans

clean: ## Remove this project's dangling images; never data
	docker image prune --force --filter label=breakwater.image

compose-test: images ## Test the stack in containers (slow; needs the stack's ports)
	cargo test -p breakwater -- --ignored --test-threads 1 compose::

bench: ## Run every benchmark beside its peers, and print one table
	cargo build --release
	target/release/bench all

drill: ## Break the stack under load, and check every answer
	cargo build --release
	target/release/bench drill --seconds $(DRILL_SECONDS) --seed $(DRILL_SEED)
