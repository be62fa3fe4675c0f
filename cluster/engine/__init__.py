"""The only way in which Ray is started or joined."""
