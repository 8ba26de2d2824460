"""The one way in: every call is resolved, validated and run here."""
