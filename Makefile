# Tools that the scripts had to fetch are linked here.
export PATH := $(CURDIR)/target/bin:$(PATH)

.PHONY: help demo cluster cluster-down test test-local test-cluster test-upgrade test-installation test-certificates test-providers simulate lint generate image package soak bench bench-cluster

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 20

demo: ## Build, install, and show a job running to its end
	@hack/demo

cluster: ## Leave a local cluster running, with prodcon installed and its kubeconfig in target/kubeconfig
	@hack/local up

cluster-down: ## Remove that cluster
	@hack/local down

# What is not run is named first, and again last.
test: ## Run the tests that CI runs
	@hack/needs test
	@$(MAKE) --no-print-directory test-local
	@$(MAKE) --no-print-directory test-cluster
	@hack/needs test

test-local: ## Run the unit tests and the tests on real ZooKeeper
	@hack/test-local

test-cluster: ## Run the tests on a real cluster; ARGS=name picks some
	@hack/test-cluster $(ARGS)

test-upgrade: ## Upgrade a running job from the last release on a real cluster
	@hack/released build
	@hack/test-cluster --ignored whole_upgrade::

test-installation: ## Reinstall, repair and restart ZooKeeper, and use an external one, on a real cluster
	@hack/test-cluster --ignored whole_installation:: whole_ensemble::

test-certificates: ## Run a job through two renewals, and with a certificate of the user's, on a real cluster
	@hack/test-cluster --ignored whole_tls::

test-providers: ## Check the scripts' calls against the real kind and minikube, with no Docker
	@hack/setup providers
	cargo test --locked --test scripts -- --ignored

simulate: ## Run the core's simulation, with a thousand pods too; PRODCON_SEEDS=n sets how many seeds
	cargo test --locked --profile simulation --no-default-features --features job --test simulation -- --include-ignored --nocapture $(ARGS)

lint: ## Check formatting, lints, feature sets and generated files
	@hack/lint

generate: ## Rewrite crds/, manifests/ and docs/reference.md
	@hack/generate

image: ## Build the image from the Dockerfile; IMAGE=name names it
	@hack/image dockerfile $(IMAGE)

package: ## Put the binary, the chart and the manifests into target/package; REPOSITORY=name is their image
	@hack/package $(REPOSITORY)

soak: ## Inject faults for a long time, and check the promises; PRODCON_DISK=slow slows ZooKeeper's flushes
	@hack/setup test
	cargo test --release --test robustness -- --ignored --nocapture soak

bench: ## Measure throughput beside its limit and its peers, latency and recovery; ARGS=--help lists the options
	@hack/setup bench
	cargo bench --locked --bench bench -- $(ARGS)

bench-cluster: ## Measure jobs across pods, and 100 jobs at once
	@PROFILE=release hack/test-cluster --ignored --nocapture --test-threads 1 bench::$(ARGS)
