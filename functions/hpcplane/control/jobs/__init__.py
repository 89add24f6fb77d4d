"""Jobs, pipelines, triggers and verification, on any back end that has a job runner.

A job has a record and, until it ends, a watch that says when to poll it next. A series of short
executions of the job machine does the polling. No execution lasts as long as the job.
"""
