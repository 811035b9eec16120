# One image for coordinators, rewriters and the command line. DuckDB's library needs glibc, so not Alpine.
ARG NODE_IMAGE=node:22-bookworm-slim

FROM ${NODE_IMAGE} AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN node scripts/build.js && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM ${NODE_IMAGE}
ENV NODE_ENV=production \
    LAKEGATE_WAREHOUSE=/data/warehouse \
    LAKEGATE_LISTEN=0.0.0.0:50051 \
    LAKEGATE_HTTP=0.0.0.0:8181
WORKDIR /app
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/package.json /app/LICENSE ./
COPY --from=build /app/proto proto
COPY --from=build /app/dist dist
RUN ln -s /app/dist/cli/bin.cjs /usr/local/bin/lakegate && install -d -o 1000 -g 1000 /data
# By number, so that Kubernetes can verify runAsNonRoot.
USER 1000:1000
EXPOSE 50051 8181
ENTRYPOINT ["lakegate"]
CMD ["serve"]
