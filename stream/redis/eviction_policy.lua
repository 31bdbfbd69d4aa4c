-- Returns the maxmemory-policy, 'unknown', or nil if the server never evicts.
return get_eviction_policy()
