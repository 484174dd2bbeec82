"""Test pipelines that run without torch or MMAction2."""
