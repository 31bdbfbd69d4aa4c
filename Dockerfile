FROM python:3.14-slim AS build
RUN pip install --no-cache-dir uv==0.14.0 && uv venv /opt/fraudline
ENV VIRTUAL_ENV=/opt/fraudline UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /source
# The libraries come first, so that a change to our code does not install them again.
COPY pyproject.toml constraints.txt ./
RUN uv pip install --constraints constraints.txt --requirements pyproject.toml
COPY . .
RUN uv pip install --no-deps .

FROM python:3.14-slim
COPY --from=build /opt/fraudline /opt/fraudline
# A new named volume at /work takes this directory's owner, so the trainer can write to it.
RUN useradd --uid 10001 --create-home fraudline && install -d -o fraudline -g fraudline /work /input
USER 10001
WORKDIR /work
ENV PATH=/opt/fraudline/bin:$PATH
ENTRYPOINT ["fraudline"]
CMD ["--help"]
