FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Where `toolweir new` takes the library from. A release sets both.
ARG TOOLWEIR_RELEASE_GIT
ARG TOOLWEIR_RELEASE_REV
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    CARGO_PROFILE_RELEASE_STRIP=true cargo build --release --locked --package toolweir-cli \
    && install -D target/release/toolweir /out/toolweir \
    && mkdir /out/state

# The C library and the certificate authorities, with no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/toolweir /usr/local/bin/toolweir
COPY --from=build --chown=65532:65532 /out/state /state
COPY LICENSE /usr/share/doc/toolweir/LICENSE
ENV XDG_STATE_HOME=/state
USER 65532:65532
VOLUME /state
ENTRYPOINT ["/usr/local/bin/toolweir"]
CMD ["serve"]
