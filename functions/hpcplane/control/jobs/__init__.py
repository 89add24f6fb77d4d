"""Jobs, pipelines, triggers and verification, on any back end that has a job runner.

A job has a record and, until it has ended, a watch that says when to look at it next. Short
executions of the job machine take turns at it; none lives as long as the job.
"""
