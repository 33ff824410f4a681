/* Does nothing, as a program or as a library. */
int main(void)
{
	return 0;
}
