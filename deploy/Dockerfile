# One image per program: docker build -f deploy/Dockerfile --build-arg PROGRAM=gateway .
ARG RUST_IMAGE=rust:1.95-slim-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

# The manifests with empty targets. They change only with the dependencies, so the next stage's
# first build is cached until then.
FROM ${RUST_IMAGE} AS skeleton
LABEL breakwater.image=""
WORKDIR /src
COPY . .
RUN find . -type f ! -name 'Cargo.*' ! -name lib.rs ! -name main.rs \
        ! -path '*/benches/*' ! -path '*/examples/*' -delete \
    && find . -type d -empty -delete \
    && find . -name '*.rs' -exec sh -c 'echo "fn main() { }" > "$1"' _ {} \;

FROM ${RUST_IMAGE} AS build
LABEL breakwater.image=""
# Link-time optimisation saves about 6% of a request's processor time, but nearly doubles this
# build and needs over a gigabyte for each core.
ARG LTO=false
ENV CARGO_PROFILE_RELEASE_LTO=${LTO} CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16
WORKDIR /src
COPY --from=skeleton /src .
RUN cargo build --release --locked --workspace --exclude bench --exclude testkit
COPY . .
# The copies keep their old times, and cargo would take the empty targets for newer.
RUN find . -path ./target -prune -o -name '*.rs' -exec touch {} + \
    && cargo build --release --locked --workspace --exclude bench --exclude testkit \
    && mkdir /programs /empty \
    && find target/release -maxdepth 1 -type f -executable -exec cp {} /programs \; \
    && strip /programs/*

FROM ${RUNTIME_IMAGE}
LABEL breakwater.image=""
ARG PROGRAM
COPY --from=build --chown=10001:10001 /empty /data
COPY --from=build /programs/${PROGRAM} /usr/local/bin/program
USER 10001:10001
WORKDIR /data
ARG PORT=8080
ARG PROBE_PORT=${PORT}
ENV HOST=0.0.0.0 PORT=${PORT} PROBE_PORT=${PROBE_PORT}
HEALTHCHECK --interval=2s --timeout=3s --start-period=30s --retries=5 CMD program --probe "$PROBE_PORT"
ENTRYPOINT ["program"]
