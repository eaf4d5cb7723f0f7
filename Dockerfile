# Serves an exported gallery, without Paddle. docs/deploying.md says how to build and run it.
FROM python:3.12-slim
COPY README.md setup.py pyproject.toml requirements-serve.txt /source/
COPY metric_learning /source/metric_learning
COPY losses /source/losses
COPY readers /source/readers
RUN cd /source && pip install --no-cache-dir -r requirements-serve.txt && pip install --no-deps .
USER nobody
EXPOSE 8000
CMD ["metric-learning", "serve", "--index", "/gallery", "--host", "0.0.0.0"]
