# The server and the command line. From the repository root:
#
#   docker build -f docker/Dockerfile -t warpfold .
#
# docs/deployment.md describes the arguments and the `tests` target.

ARG BASE_IMAGE=debian:12-slim
ARG MICROMAMBA_IMAGE=mambaorg/micromamba:2
ARG CUDA_VERSION=13.0
ARG JOBS=4

FROM ${MICROMAMBA_IMAGE} AS micromamba

FROM ${BASE_IMAGE} AS toolchain
RUN apt-get update \
    && apt-get install -y --no-install-recommends binutils ca-certificates patchelf xz-utils \
    && rm -rf /var/lib/apt/lists/*
COPY --from=micromamba /bin/micromamba /usr/local/bin/
COPY docker/environment.yaml /tmp/
ARG CUDA_VERSION
ENV MAMBA_ROOT_PREFIX=/var/cache/mamba
# Conda leaves the packages' licence texts in its cache, which a later step may not have.
RUN --mount=type=cache,id=warpfold-mamba,target=/var/cache/mamba,sharing=locked \
    micromamba create --yes --prefix /opt/toolchain --file /tmp/environment.yaml \
        "cuda-version=${CUDA_VERSION}" \
    && mkdir /opt/toolchain/licenses \
    && for record in /opt/toolchain/conda-meta/*.json; do \
        folder=$(sed -n 's/^ *"extracted_package_dir": "\(.*\)",$/\1/p' "$record"); \
        [ ! -d "$folder/info/licenses" ] \
            || cp -rL "$folder/info/licenses" "/opt/toolchain/licenses/${folder##*/}" || exit; \
    done
# A fresh copy of the same compiler still hits the cache.
ENV PATH=/opt/toolchain/bin:$PATH \
    CC=x86_64-conda-linux-gnu-gcc \
    CXX=x86_64-conda-linux-gnu-g++ \
    CUDAHOSTCXX=x86_64-conda-linux-gnu-g++ \
    CMAKE_PREFIX_PATH=/opt/toolchain \
    CCACHE_DIR=/var/cache/ccache \
    CCACHE_COMPILERCHECK=content
WORKDIR /src

FROM toolchain AS build
# Machine code also runs on the later minor versions of its major version, and the PTX of the last
# entry on later GPUs.
ARG CUDA_ARCHITECTURES="75-real;80-real;90-real;100-real;120"
ARG JOBS
COPY . .
# The build must be a release: without NDEBUG, Abseil's headers disagree with conda-forge's library.
# Uncompressed, the machine code takes 17 MB for each architecture.
RUN --mount=type=cache,id=warpfold-ccache,target=/var/cache/ccache \
    cmake --preset release -DWARPFOLD_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES="${CUDA_ARCHITECTURES}" \
        -DCMAKE_CUDA_FLAGS=-Xfatbin=-compress-all -DWARPFOLD_BENCHMARKS=OFF -DWARPFOLD_EXAMPLES=OFF \
    && cmake --build build --parallel "${JOBS}" --target warpfold warpfold-server
# The bundle holds the programs, stripped, and only the libraries that they load.
RUN scripts/bundle warpfold warpfold-server \
    && tar -xf bundle/warpfold.tar.xz -C /opt --exclude=run-tests \
    && docker/collect-licenses /opt/toolchain /opt/warpfold

FROM build AS build-tests
# server_test runs faulty_server.
ARG TESTS="client_test compute_test conformance_test engine_test faulty_server partial_test server_test soak"
ARG JOBS
RUN --mount=type=cache,id=warpfold-ccache,target=/var/cache/ccache \
    cmake --build build --parallel "${JOBS}" --target ${TESTS} \
    && scripts/bundle warpfold warpfold-server ${TESTS}

FROM scratch AS tests
COPY --from=build-tests /src/bundle/warpfold.tar.xz /

FROM ${BASE_IMAGE} AS runtime
LABEL org.opencontainers.image.title="Warpfold" \
      org.opencontainers.image.description="Exact array reductions on the GPU"
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin warpfold
# With these roots, the command line can verify a server that has a public certificate.
COPY --from=toolchain /opt/toolchain/ssl/cacert.pem /etc/ssl/certs/ca-certificates.crt
COPY --from=build /opt/warpfold /opt/warpfold
COPY docker/healthcheck /opt/warpfold/bin/
ARG CUDA_VERSION
# The CUDA runtime is linked statically. NVIDIA's container runtime reads these variables, checks the
# host's driver and mounts it.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    NVIDIA_REQUIRE_CUDA="cuda>=${CUDA_VERSION}"
ENV PATH=/opt/warpfold/bin:$PATH \
    WARPFOLD_LISTEN=0.0.0.0:50051 \
    WARPFOLD_METRICS_LISTEN=[::]:9090
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 50051 9090
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["healthcheck"]
ENTRYPOINT ["warpfold-server"]
